package meter

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

// thread is the kernel's account of a thread: its time on a CPU, and waiting for one.
type thread struct {
	cpu, delay time.Duration
	known      bool
}

// state is what a goroutine's stack says of its thread's time on the CPU and off it.
type state struct{ running, blocked instrument.Cause }

// activity returns what a thread was doing, given what the kernel said that it waits for.
func (s state) activity(kernel blame.Activity) blame.Activity {
	switch {
	case kernel.Cause == instrument.CauseCPU || s.blocked == instrument.CausePreempted:
		return blame.Activity{Cause: cmp.Or(s.running, instrument.CauseCPU)}
	case s.blocked == "" || s.blocked == kernel.Cause:
		kernel.Cause = cmp.Or(kernel.Cause, instrument.CauseUnknown)
		return kernel
	}
	return blame.Activity{Cause: s.blocked}
}

// signs are the library functions that give away a cause, by prefix. Earlier ones win: waiting
// for a child is also a system call, and a pipe's read takes a lock.
var signs = []struct {
	cause    instrument.Cause
	prefixes []string
}{
	{instrument.CauseGC, []string{"runtime.GC", "runtime.gcAssist", "runtime.gcParkAssist", "runtime.gcStart", "runtime.gcMark"}},
	{instrument.CauseChild, []string{"exec.(*Cmd).", "os.(*Process).Wait", "os.StartProcess", "syscall.Wait4", "unix.Wait"}},
	{instrument.CauseSleep, []string{"time.Sleep", "syscall.Nanosleep", "unix.Nanosleep", "unix.ClockNanosleep"}},
	{instrument.CauseLock, []string{"syscall.Flock", "unix.Flock", "syscall.FcntlFlock", "unix.FcntlFlock"}},
	{instrument.CauseIO, []string{"poll.", "syscall.", "unix.", "net.", "http.(*persistConn).", "http.(*Transport)."}},
	{instrument.CauseLock, []string{"runtime.chanrecv", "runtime.chansend", "runtime.selectgo", "runtime.block", "runtime.semacquire", "sync.runtime_"}},
	// C code may block in any way, which only the kernel can tell.
	{"", []string{"runtime.cgocall"}},
}

// classify reads the frames inside the innermost call of the user's own code.
func classify(stack []instrument.Frame) state {
	if user := slices.IndexFunc(stack, func(f instrument.Frame) bool { return f.User }); user >= 0 {
		stack = stack[:user]
	}
	for _, sign := range signs {
		for _, f := range stack {
			if !slices.ContainsFunc(sign.prefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }) {
				continue
			}
			if sign.cause == instrument.CauseGC {
				return state{running: sign.cause, blocked: sign.cause}
			}
			return state{blocked: sign.cause}
		}
	}
	// The goroutine can run, so when its thread sleeps, Go's scheduler has given it no processor.
	return state{blocked: instrument.CausePreempted}
}

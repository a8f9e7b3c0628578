package native

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

var (
	forkFunctions  = []string{"fork", "__libc_fork", "_Fork"}
	childFunctions = append([]string{"uv_spawn", "system", "do_system", "popen", "pclose", "vfork", "posix_spawn", "posix_spawnp"}, forkFunctions...)
)

// slowToCopy is the least memory whose copying can be what makes a fork slow.
const slowToCopy = 100e6

// Interpret knows the ways of starting a child and of waiting for one, and what some sleeps mean.
func (r *Runtime) Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity {
	calls := func(functions []string) bool {
		return slices.ContainsFunc(Callees(s), func(f instrument.Frame) bool { return f.Module != "" && slices.Contains(functions, f.Function) })
	}
	switch process := (proc.Process{PID: s.PID}); {
	// After a fork, libuv waits for the child to exec, which is mostly to throw the copy away.
	case calls(forkFunctions), seen.Syscall == "read" && calls([]string{"uv_spawn"}):
		seen.Cause = instrument.CauseChild
		if size := process.PrivateMemory(); size >= slowToCopy {
			seen.Doing = fmt.Sprintf("copying a process of %s to start a child", humanize.Bytes(size))
		}
	case calls(childFunctions), seen.Syscall == "read" && process.IsChildsOutput(s.TID, seen.Target):
		seen.Cause = instrument.CauseChild
	case pollsNothing(s, seen.Syscall), seen.Cause == instrument.CauseLock && HasSymbol(s.Native, "JVM_Sleep"):
		seen.Cause = instrument.CauseSleep
	}
	if seen.Cause == instrument.CauseSleep && calledBySQLite(s) {
		seen.Cause, seen.Doing = instrument.CauseLock, "waiting for a locked SQLite database"
	}
	return seen
}

// pollsNothing knows the old way to sleep.
func pollsNothing(s *unwind.Sample, syscall string) bool {
	switch syscall {
	case "select", "pselect6":
		return uint32(s.Syscall.Args[0]) == 0
	case "poll", "ppoll":
		return uint32(s.Syscall.Args[1]) == 0
	}
	return false
}

// calledBySQLite reports whether it is SQLite that called the C library. It sleeps only between
// its tries for a lock.
func calledBySQLite(s *unwind.Sample) bool {
	i := slices.IndexFunc(s.Native, func(f unwind.NativeFrame) bool { return !inLibc(f) })
	if i < 0 {
		return false
	}
	f := s.Native[i]
	return HasPrefix(f.Symbol, "unixSleep", "sqlite") || !f.Module.Main && strings.Contains(path.Base(f.Module.Path), "sqlite")
}

func inLibc(f unwind.NativeFrame) bool {
	return HasPrefix(path.Base(f.Module.Path), "libc.", "libc-", "ld-musl")
}

// Callees returns a sample's frames as far as the innermost that is the user's, or a package's
// script. Only those say what the thread is doing: a forked server runs all its life under the
// call that started it.
func Callees(s *unwind.Sample) []instrument.Frame {
	for i, f := range s.Frames {
		if f.User || f.Module == "" && s.Language.Origin(f) == unwind.Dependency {
			return s.Frames[:i+1]
		}
	}
	return s.Frames
}

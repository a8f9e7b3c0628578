package unwind

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// Thread is a thread that can be sampled. Between stalls it costs the thread nothing.
type Thread struct {
	process *Process
	tid     int
	capture *capture.Thread
	// ownID is the thread's id in its own PID namespace.
	ownID func() int
}

// Thread prepares to sample a thread, given its id in this PID namespace.
func (p *Process) Thread(tid int) *Thread {
	return &Thread{process: p, tid: tid, capture: p.unwinder.kernel.Thread(p.pid, tid), ownID: sync.OnceValue(func() int {
		if proc, err := procfs.NewProc(tid); err == nil {
			if status, err := proc.NewStatus(); err == nil && len(status.NSpids) > 0 {
				return int(status.NSpids[len(status.NSpids)-1])
			}
		}
		return tid
	})}
}

// Close releases the thread's descriptors.
func (t *Thread) Close() error { return t.capture.Close() }

// Sample takes the thread's stack, whether it is running, blocked or stopped. It waits about
// 20 ms at most for a runnable thread to run.
func (t *Thread) Sample() (Sample, error) { return t.SampleIf(func() bool { return true }) }

// ErrUnwanted says that a sample was dropped at its taker's wish.
var ErrUnwanted = errors.New("sample no longer wanted")

// SampleIf is Sample, but asks wanted as soon as the stack is taken, before the work of naming it.
// It may ask twice, and gives a stack for which the answer was yes.
func (t *Thread) SampleIf(wanted func() bool) (Sample, error) {
	w := walks.Get().(*walk)
	defer w.recycle()
	w.thread, w.process, w.memory, w.space = t, t.process, target.Memory(t.tid), t.process.current(false)

	// A process's first stall may end before its tables have loaded. A stack taken beforehand can
	// still be named afterwards, unless its interpreter keeps its calls elsewhere.
	var early capture.Snapshot
	var hasEarly bool
	defer func() { clear(early.Stack) }()
	if !t.process.warm.Load() {
		err := t.capture.Capture(&early)
		hasEarly = err == nil && wanted()
	}
	w.interpreter = w.space.interpreter()
	t.process.warm.Store(true)

	err := t.capture.Capture(&w.snapshot)
	w.beginCalls()
	if err != nil || !wanted() {
		if !hasEarly || w.callsOffStack() {
			return Sample{}, fmt.Errorf("sample thread %d: %w", t.tid, cmp.Or(err, ErrUnwanted))
		}
		w.snapshot, early = early, w.snapshot
	}

	s := Sample{Process: t.process, PID: t.process.pid, TID: t.tid, Language: w.language(), Blocked: w.snapshot.Blocked, Syscall: w.snapshot.Syscall}
	s.SP, _ = w.snapshot.Registers.Get(capture.Arch.SP)
	stopped := w.unwind()
	w.interleave()
	unread := w.name(&s)
	s.Complete, s.HasInterpreter = stopped == nil, w.interpreter != nil
	s.Interpreted = s.HasInterpreter && unread == nil && (s.Complete || w.callsOffStack())
	if reason := cmp.Or(unread, stopped); reason != nil {
		s.Reason = reason.Error()
	}
	return s, nil
}

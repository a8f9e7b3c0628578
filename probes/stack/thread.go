package stack

import (
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/probes/stack/capture"
	"github.com/loopscope/loopscope/probes/stack/cpython"
	"github.com/loopscope/loopscope/probes/stack/target"
)

// ErrNoCPU says that a thread was runnable but did not run in time to be sampled.
var ErrNoCPU = capture.ErrNoCPU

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
func (t *Thread) SampleIf(wanted func() bool) (Sample, error) {
	w := walks.Get().(*walk)
	defer w.recycle()
	w.process, w.memory, w.space = t.process, target.Memory(t.tid), t.process.current(false)
	w.interpreter = w.space.interpreter()

	if err := t.capture.Capture(&w.snapshot); err != nil {
		return Sample{}, fmt.Errorf("sample thread %d: %w", t.tid, err)
	}
	// Python's frames are not on the machine's stack, so they are read first, while they still agree.
	var calls cpython.Stack
	unread := w.err
	if w.python != nil {
		const tries = 4
		for range tries {
			w.heap.Reset()
			if calls, unread = w.python.Stack(w.heap, t.ownID(), t.tid == t.process.pid); !errors.Is(unread, cpython.ErrTorn) {
				break
			}
		}
	}
	if !wanted() {
		return Sample{}, ErrUnwanted
	}

	s := Sample{Process: t.process, Runtime: w.runtime, Blocked: w.snapshot.Blocked, Syscall: w.snapshot.Syscall}
	stopped := w.unwind()
	w.interleave(calls.Frames)
	if !w.name(&s) {
		unread = errors.New("a JavaScript frame moved while it was read")
	}
	s.Complete = stopped == nil
	s.Interpreted = w.runtime != "" && unread == nil && (s.Complete || w.python != nil)
	s.Collecting = calls.Collecting || w.runtime == Node && inV8Collector(s.Native)
	if unread != nil {
		s.Reason = unread.Error()
	} else if stopped != nil {
		s.Reason = stopped.Error()
	}
	return s, nil
}

package sampler

import (
	"cmp"
	"io"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// Observation is one sample of a thread, as its runtime reads it.
type Observation struct {
	blame.Sample
	// Seen is what the scheduler takes the moment for, and the sample's Cause what the stack shows it to be.
	Seen  instrument.Cause
	Place facts.Place
	Work  facts.Work
	// Native has the whole stack of a program that is all machine code, and is otherwise nil.
	Native []unwind.NativeFrame
	Phase  instrument.Phase
	// Callback is as in [blame.Profile.Running].
	Callback uint64
	// Taken is when the stack was taken, and ProcessCPU how long the whole process had run by then.
	Taken      time.Time
	ProcessCPU time.Duration
}

// Stacks is a process whose threads can be sampled. Any method may block.
type Stacks interface {
	// Warm loads what a first sample would need.
	Warm()
	Thread(tid int) Thread
	io.Closer
}

// Thread is a thread that can be sampled.
type Thread interface {
	// Observe takes a sample. It asks wanted as soon as the stack is taken, perhaps twice, and
	// fails with [unwind.ErrUnwanted] unless an answer was yes.
	Observe(wanted func() bool) (Observation, error)
	io.Closer
}

// ObserveOnce takes one sample of a thread. It is the zero value if none can be taken.
func ObserveOnce(stacks Stacks, tid int) Observation {
	thread := stacks.Thread(tid)
	defer thread.Close() //nolint:errcheck // only read
	o, _ := thread.Observe(func() bool { return true })
	return o
}

// Live is the [Stacks] of a real process.
type Live struct {
	*unwind.Process
	PID int
	// RunsTests is as in [runtimes.Process].
	RunsTests bool
}

// Warm includes the libraries that every loop's stack passes through.
func (l Live) Warm() { l.Process.Warm("libc.", "libuv.") }

// Thread prepares to sample a thread.
func (l Live) Thread(tid int) Thread {
	return liveThread{l.Process.Thread(tid), proc.Process{PID: l.PID}, l.RunsTests}
}

type liveThread struct {
	*unwind.Thread
	process   proc.Process
	runsTests bool
}

// freshFor is how soon after a sample its syscall's descriptor is trusted to be the same file.
const freshFor = 10 * time.Millisecond

func (t liveThread) Observe(wanted func() bool) (Observation, error) {
	var taken time.Time
	var cpu time.Duration
	s, err := t.SampleIf(func() bool {
		if !wanted() {
			return false
		}
		taken, cpu = time.Now(), t.process.CPU()
		return true
	})
	if err != nil {
		return Observation{}, err
	}
	o := t.read(&s, time.Since(taken) < freshFor)
	o.Taken, o.ProcessCPU = taken, cpu
	return o, nil
}

// read has a sample's runtime say what it means.
func (t liveThread) read(s *unwind.Sample, fresh bool) Observation {
	runtime := runtimes.Of(s)
	o := Observation{
		Sample: blame.Sample{Stack: runtimes.Suspects(s), Cut: s.Cut, Reason: s.Reason, Note: s.Note},
		Place:  runtimes.Locate(s), Phase: decode.PhaseOf(s.Native), Callback: runtime.Callback(s), Work: runtimes.WorkOf(s, t.runsTests),
	}
	if o.Place.Frameless { // any phase is a nested loop's
		o.Phase = instrument.NoPhase
	}
	if s.Complete && !s.HasInterpreter {
		o.Native = s.Native
	}
	switch {
	case !s.Blocked:
		o.Seen = instrument.CauseCPU
	case s.Syscall != nil:
		o.Syscall, o.Place.WaitsOn = syscalls.Name(s.Syscall.Number), s.Syscall.Args[0]
		o.Seen = syscalls.Cause(o.Syscall)
	default: // stopped or paging, which only the scheduler can tell
		o.Seen, o.Cause, o.Doing = instrument.CauseUnknown, instrument.CauseUnknown, o.Work.Chore
		return o
	}
	if fresh && (o.Seen == instrument.CauseIO || o.Seen == instrument.CauseLock) {
		o.Target = proc.Process{PID: s.PID}.Target(s.TID, o.Syscall, s.Syscall.Args)
	}
	o.Cause = o.Seen
	o.Activity = runtime.Interpret(s, o.Activity)
	o.Doing = cmp.Or(o.Doing, o.Work.Chore)
	if o.Cause == instrument.CauseChild { // its pipe's number says nothing
		o.Target = ""
	}
	return o
}

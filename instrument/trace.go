package instrument

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// TraceSource is a [Source] that can also tell what ran inside its loops. The embedded loop is one.
// The context of the callback that holds a stall is in [Event.Context], and needs no tracer.
type TraceSource interface {
	Source
	// Trace has the source's loops, present and future, offer their traces to t until stop is
	// called. A loop serves one tracer, the latest; without one it spends nothing on tracing.
	Trace(t *Tracer) (stop func())
}

// TraceOptions says what to trace. The zero value is useful.
type TraceOptions struct {
	// SlowIteration is the busy time from which an iteration is traced; zero means 10 ms.
	SlowIteration time.Duration
	// SlowCallback is the time from which a callback is listed in its iteration; zero means 1 ms.
	// A callback that carries a context is listed however short it was.
	SlowCallback time.Duration
	// SampleEvery also traces one in so many ordinary iterations; zero means none.
	SampleEvery uint64
	// Wanted also traces an iteration with a callback whose context it accepts; nil accepts none.
	// It is called on the loop's thread.
	Wanted func(context.Context) bool
	// Buffer is how many traces may wait to be read; zero means 1,024.
	Buffer int
}

// Tracer is the bounded queue through which loops hand over traces. It never holds up a loop.
type Tracer struct {
	// Options has its defaults filled in, and must not be changed.
	Options TraceOptions
	// C is never closed. While it is full, traces are dropped and counted.
	C <-chan Trace

	send    chan Trace
	dropped atomic.Uint64
}

// NewTracer returns a tracer to give to [TraceSource.Trace].
func NewTracer(options TraceOptions) *Tracer {
	options.SlowIteration = cmp.Or(options.SlowIteration, 10*time.Millisecond)
	options.SlowCallback = cmp.Or(options.SlowCallback, time.Millisecond)
	options.Buffer = cmp.Or(options.Buffer, 1024)
	send := make(chan Trace, options.Buffer)
	return &Tracer{Options: options, C: send, send: send}
}

// Offer queues a trace if there is room.
func (t *Tracer) Offer(trace Trace) {
	select {
	case t.send <- trace:
	default:
		t.dropped.Add(1)
	}
}

// Dropped returns how many traces did not fit.
func (t *Tracer) Dropped() uint64 { return t.dropped.Load() }

// Trace is an iteration or a pool job that has ended. Either Iteration or Job is set.
type Trace struct {
	// Loop must not be changed.
	Loop      *Identity
	Iteration *IterationTrace
	Job       *JobTrace
}

// Interval is a span of wall time.
type Interval struct {
	Start, End time.Time
}

// IterationTrace is one turn of a loop, taken from the end of one wait to the start of the next:
// a busy stretch. A stall is therefore exactly one of them.
type IterationTrace struct {
	Interval
	// Number counts the loop's iterations.
	Number uint64
	// Slow is false for an ordinary iteration. ContextsOnly says that it was not sampled either,
	// and is traced only for its callbacks' contexts.
	Slow, ContextsOnly bool
	// Phases holds the phases that ran a callback, in order.
	Phases []PhaseTrace
	// Omitted counts the callbacks that deserved a listing after [MaxTracedCallbacks] had one.
	Omitted int
}

// MaxTracedCallbacks bounds the callbacks listed in one iteration.
const MaxTracedCallbacks = 128

// PhaseTrace is one pass through a phase.
type PhaseTrace struct {
	Interval
	Phase Phase
	// Count is how many callbacks ran, and Callbacks lists the slow ones and those with a context.
	Count     uint64
	Callbacks []CallbackTrace
}

// CallbackTrace is one call from a loop into its user's code.
type CallbackTrace struct {
	Interval
	// Handle is the kind of handle or request, such as "timer".
	Handle string
	// Callback is the function that was called, with its first line.
	Callback Frame
	// Context is nil unless the callback carries one.
	Context context.Context
}

// JobTrace is a thread-pool job that carries a context.
type JobTrace struct {
	Context context.Context
	Kind    JobKind
	// Name is the operation, such as "stat", or the function of user work.
	Name string
	// The job waits from Queued, runs from Started to Finished, and has its callback at Delivered.
	// For a job that was cancelled, Started and Finished are both when that happened.
	Queued, Started, Finished, Delivered time.Time
	Err                                  error
}

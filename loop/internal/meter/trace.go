package meter

import (
	"context"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

// tracing gathers one busy stretch in reused buffers, and makes a trace of it only if it turns
// out to be wanted.
type tracing struct {
	tracer  *instrument.Tracer
	running tracedCall // none if its pc is zero
	count   uint64     // callbacks in this phase
	calls   []tracedCall
	omitted int
	phases  []tracedPhase
}

type tracedCall struct {
	kind       record.Kind
	pc         uintptr
	ctx        *context.Context
	start, end time.Duration
}

type tracedPhase struct {
	phase      instrument.Phase
	start, end time.Duration
	count      uint64
	listed     int // how many calls were listed by its end
}

func (t *tracing) call(next tracedCall) {
	t.endCall(next.start)
	t.running = next
	t.count++
}

func (t *tracing) endCall(now time.Duration) {
	call := t.running
	t.running, call.end = tracedCall{}, now
	slow := now-call.start >= t.tracer.Options.SlowCallback
	switch {
	case call.pc == 0 || call.ctx == nil && !slow:
	// Half of the room is kept for slow callbacks, so a crowd of quick ones cannot hide them.
	case len(t.calls) < instrument.MaxTracedCallbacks/2, slow && len(t.calls) < instrument.MaxTracedCallbacks:
		t.calls = append(t.calls, call)
	default:
		t.omitted++
	}
}

func (t *tracing) endPhase(phase instrument.Phase, start, end time.Duration) {
	t.endCall(end)
	if t.count > 0 {
		t.phases = append(t.phases, tracedPhase{phase, start, end, t.count, len(t.calls)})
	}
	t.count = 0
}

func (t *tracing) endStretch(monitor *Monitor, c *record.Counters, start, end time.Duration) {
	options := &t.tracer.Options
	slow := end-start >= options.SlowIteration
	whole := slow || options.SampleEvery > 0 && c.Turns%options.SampleEvery == 0
	if whole || t.wanted() {
		trace := t.iteration(start, end)
		trace.Number, trace.Slow, trace.ContextsOnly = c.Iterations, slow, !whole
		t.tracer.Offer(instrument.Trace{Loop: new(monitor.identity(c)), Iteration: trace})
	}
	clear(t.calls)
	t.calls, t.phases, t.omitted = t.calls[:0], t.phases[:0], 0
}

func (t *tracing) wanted() bool {
	wanted := t.tracer.Options.Wanted
	return wanted != nil && slices.ContainsFunc(t.calls, func(call tracedCall) bool { return call.ctx != nil && wanted(*call.ctx) })
}

func (t *tracing) iteration(start, end time.Duration) *instrument.IterationTrace {
	zero := wall(0)
	interval := func(start, end time.Duration) instrument.Interval {
		return instrument.Interval{Start: zero.Add(start), End: zero.Add(end)}
	}
	trace := &instrument.IterationTrace{Interval: interval(start, end), Omitted: t.omitted}
	first := 0
	for _, p := range t.phases {
		phase := instrument.PhaseTrace{Interval: interval(p.start, p.end), Phase: p.phase, Count: p.count}
		for _, call := range t.calls[first:p.listed] {
			phase.Callbacks = append(phase.Callbacks, instrument.CallbackTrace{
				Interval: interval(call.start, call.end), Handle: call.kind.String(), Callback: Function(call.pc), Context: unbox(call.ctx),
			})
		}
		trace.Phases, first = append(trace.Phases, phase), p.listed
	}
	return trace
}

func unbox(ctx *context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	return *ctx
}

// Tracing reports whether the loop has a tracer.
func (m *Meter) Tracing() bool { return m.trace.tracer != nil }

// TraceJob offers the trace of a job whose callback is about to run. Call it only while Tracing.
func (m *Meter) TraceJob(job instrument.JobTrace, t JobTimes) {
	zero := wall(0)
	job.Queued, job.Started, job.Finished = zero.Add(t.Queued), zero.Add(t.Started), zero.Add(t.Finished)
	job.Delivered = zero.Add(max(m.Now(), t.Finished))
	m.trace.tracer.Offer(instrument.Trace{Loop: new(m.Monitor.identity(m.c)), Job: &job})
}

// Package meter is the embedded loop's instrument. A [Meter] records on the loop's thread; a
// [Monitor] reads those records from other goroutines, and runs the watchdog.
package meter

import (
	"context"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

// Meter times one loop, and keeps its clock so that one reading serves both. Only the loop's
// goroutine may use it. It never blocks, and unless a stall or a trace is reported, never allocates.
type Meter struct {
	// Monitor is nil if the loop is not measured.
	Monitor *Monitor
	// Clock is [Now], unless a test has replaced it.
	Clock func() time.Duration

	c    *record.Counters
	turn *record.Turn
	// mark is the clock's last reading; it is stale once a callback may have run since.
	mark  time.Duration
	stale bool
	ctx   *context.Context

	phase      instrument.Phase
	phaseStart time.Duration
	// The poll under way began at asleep, and is to time out at due.
	asleep, due time.Duration
	trace       tracing
}

// New returns a meter that records for a monitor, or only keeps time if that is nil.
func New(monitor *Monitor) Meter {
	m := Meter{Monitor: monitor, Clock: Now, stale: true}
	if monitor != nil {
		m.c = monitor.reader.Counters
	} else {
		m.c = new(record.Counters)
	}
	return m
}

// Now returns the time, reading the clock only if a callback has run since it was last read.
func (m *Meter) Now() time.Duration {
	if m.stale {
		m.mark, m.stale = m.Clock(), false
	}
	return m.mark
}

// Enter notes that the loop starts running on the calling thread, which must be locked.
func (m *Meter) Enter() {
	m.stale = true
	now := m.Now()
	if m.Monitor != nil {
		m.Relocked()
		m.c.Life.Start(now)
		m.openStretch(now, 0)
	}
}

// Relocked notes that the loop may be on another thread.
func (m *Meter) Relocked() {
	if m.Monitor != nil {
		m.c.TID = int64(threadID())
	}
}

// Leave notes that the loop stops running, perhaps in mid-phase through a panic.
func (m *Meter) Leave() {
	if m.phase != instrument.NoPhase {
		m.End()
	}
	if m.Monitor != nil {
		m.closeStretch(record.Never)
		m.c.Life.Stop(m.mark)
	}
}

// Begin starts a pass through a phase. It starts at the last reading of the clock.
func (m *Meter) Begin(phase instrument.Phase) {
	m.phase, m.phaseStart = phase, m.mark
	m.c.Phase = uint64(phase)
}

// End ends the pass.
func (m *Meter) End() {
	phase := m.phase
	m.phase, m.stale = instrument.NoPhase, true
	if m.ctx != nil {
		m.carry(nil)
	}
	if m.Monitor == nil {
		return
	}
	took := m.Now() - m.phaseStart
	m.c.Phase, m.c.PC = 0, 0
	m.c.Phases[phase].Record(took)
	m.turn.Phases[phase] += took
	if m.trace.tracer != nil {
		m.trace.endPhase(phase, m.phaseStart, m.mark)
	}
}

// Call notes that a callback is about to run. It lasts until the next one or the end of the phase.
func (m *Meter) Call(kind record.Kind, pc uintptr, ctx *context.Context) {
	if m.trace.tracer != nil {
		m.trace.call(tracedCall{kind: kind, pc: pc, ctx: ctx, start: m.Clock()})
	}
	if ctx != m.ctx {
		m.carry(ctx)
	}
	c := m.c
	c.Kind, c.PC = uint64(kind), uint64(pc)
	c.Calls++
	c.Callbacks[m.phase]++
	m.stale = true
}

func (m *Meter) carry(ctx *context.Context) {
	m.ctx = ctx
	if m.Monitor != nil {
		m.Monitor.ctx.Store(ctx)
	}
}

// Context returns the context of the callback that is running, or nil.
func (m *Meter) Context() *context.Context { return m.ctx }

// Count adds n to the active handles or requests of a kind.
func (m *Meter) Count(kind record.Kind, n int) { m.c.Active[kind] += int64(n) }

// Moved counts real work, which tells a busy loop from a spinning one.
func (m *Meter) Moved(n int) { m.c.Moved += uint64(n) }

// Due notes that a timer with this deadline is about to run.
func (m *Meter) Due(deadline time.Duration) {
	if m.Monitor != nil {
		m.c.TimerLateness.Record(m.Now() - deadline)
	}
}

// Iterate counts an iteration.
func (m *Meter) Iterate() { m.c.Iterations++ }

// Poll notes that the loop enters its poller, with a timeout that is negative for none.
func (m *Meter) Poll(timeout time.Duration, reason record.Reason) {
	if m.Monitor == nil {
		return
	}
	m.c.Reasons[reason]++
	m.asleep, m.due = m.mark, record.Never
	overdue := record.Never
	switch {
	case timeout == 0:
		overdue = m.mark
	case timeout > 0:
		m.c.Asked.Record(timeout)
		m.due = m.mark + timeout
		overdue = m.due + timeout/200 + time.Millisecond // the kernel's slack is up to 0.5%
	}
	m.closeStretch(overdue)
}

// Outcome is what ended a poll.
type Outcome uint8

// The outcomes.
const (
	ByEvent Outcome = iota
	ByTimeout
	BySignal
)

// Polled notes that the poller has returned, and returns the time. Unless the poll blocked, its
// time counts as busy.
func (m *Meter) Polled(outcome Outcome, events int, blocked bool) time.Duration {
	now := m.Clock()
	m.mark, m.stale = now, false
	if m.Monitor == nil {
		return now
	}
	c := m.c
	switch outcome {
	case ByEvent:
		c.ByEvent++
		c.Wakeups++
		c.Events += uint64(events)
	case BySignal:
		c.BySignal++
	case ByTimeout:
		c.ByTimeout++
		if m.due != record.Never {
			c.Lateness.Record(now - m.due)
		}
	}
	start := m.asleep
	if blocked {
		start = min(now, c.Open)
	}
	m.openStretch(start, start-m.asleep)
	return now
}

func (m *Meter) openStretch(start, waited time.Duration) {
	c, monitor := m.c, m.Monitor
	c.Open = start
	m.turn = &c.Flight[c.Turns%record.FlightLength]
	*m.turn = record.Turn{Start: start, Wait: waited}
	if tracer := monitor.tracer.Load(); tracer != m.trace.tracer {
		m.trace = tracing{tracer: tracer}
	}
	if monitor.dozing.Load() {
		monitor.Rouse()
	}
}

// closeStretch ends the busy stretch at the clock's last reading.
func (m *Meter) closeStretch(next time.Duration) {
	c := m.c
	length := m.mark - m.turn.Start
	if instrument.Stalled(length, m.Monitor.threshold) {
		m.Monitor.stallEnded(ending{*m.turn, m.mark, flight(c)})
	}
	c.Open = next
	c.Stretches.Record(length)
	c.Turns++
	if m.trace.tracer != nil {
		m.trace.endStretch(m.Monitor, c, m.turn.Start, m.mark)
	}
}

// JobTimes says when a pool job was queued, started and finished.
type JobTimes struct{ Queued, Started, Finished time.Duration }

// Delivered notes that the callback of a job that has run is about to be called.
func (m *Meter) Delivered(kind record.Kind, t JobTimes) {
	if m.Monitor != nil {
		stats := &m.c.Jobs[kind]
		stats.Queued.Record(t.Started - t.Queued)
		stats.Running.Record(t.Finished - t.Started)
		stats.Delivery.Record(m.Now() - t.Finished)
	}
}

// Close ends the measuring. The meter then only keeps time.
func (m *Meter) Close() error {
	monitor := m.Monitor
	*m = New(nil)
	if monitor == nil {
		return nil
	}
	return monitor.close()
}

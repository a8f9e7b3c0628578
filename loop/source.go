package loop

import (
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop/internal/meter"
)

var all = meter.Set{Pool: &threads}

// All returns the source of all the process's measured loops, present and future.
func All() instrument.TraceSource { return &all }

var _ instrument.TraceSource = (*Loop)(nil)

// Snapshot returns all that is known of the loop, or nil if it is not measured. Like the other
// methods of [instrument.TraceSource], it is safe from any goroutine and never holds up the loop.
func (l *Loop) Snapshot() *instrument.Snapshot {
	if l.monitor == nil {
		return nil
	}
	return l.monitor.Snapshot()
}

// Loops returns the loop's snapshot as a list.
func (l *Loop) Loops() []*instrument.Snapshot {
	if l.monitor == nil {
		return nil
	}
	return []*instrument.Snapshot{l.monitor.Snapshot()}
}

// Subscribe starts a subscription to the loop's stalls, spins and starved pools, which holds up to
// buffer notices. It ends when the loop closes, and at once if the loop is not measured.
func (l *Loop) Subscribe(buffer int) *instrument.Subscription {
	if l.monitor == nil {
		var none instrument.Feed
		none.Close()
		return none.Subscribe(0)
	}
	return l.monitor.Subscribe(buffer)
}

// Drops counts the notices and stalls that the instrument could not keep.
func (l *Loop) Drops() map[string]uint64 {
	if l.monitor == nil {
		return nil
	}
	return l.monitor.Drops()
}

// Trace has the loop offer its traces to t, from its next poll until stop is called.
func (l *Loop) Trace(t *instrument.Tracer) (stop func()) {
	if l.monitor == nil {
		return func() {}
	}
	return l.monitor.Trace(t)
}

package record

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Reader turns one loop's counters into the model. It accepts any content, and keeps the totals
// that it derives from going backwards. It is not safe for concurrent use.
type Reader struct {
	Counters *Counters

	busy, wait time.Duration
}

// Reading returns the loop's running totals. The time is now on the loop's clock and at on the wall.
func (r *Reader) Reading(now time.Duration, at time.Time) instrument.Reading {
	c := r.Counters
	// The writer moves Open on before it adds the stretch, so in this order none counts twice.
	ended := c.Stretches.Sum
	life := min(max(c.Life.Read(now), 0), Never/4)
	open := min(max(now-c.Open, 0), life)
	r.busy = max(r.busy, min(ended+open, life))
	r.wait = max(r.wait, life-r.busy)
	return instrument.Reading{Time: at, Iterations: c.Iterations, Busy: r.busy, Wait: r.wait, Open: open, Moved: c.Moved}
}

// CurrentPhase returns the phase that the loop is in.
func (c *Counters) CurrentPhase() instrument.Phase {
	return instrument.Phase(c.Phase % uint64(instrument.PhaseSlots))
}

// Snapshot returns all that the counters say, with the totals of a reading just taken.
func (r *Reader) Snapshot(reading instrument.Reading) *instrument.Snapshot {
	c := r.Counters
	s := &instrument.Snapshot{
		Time: reading.Time, Iterations: reading.Iterations, Busy: reading.Busy, Wait: reading.Wait, Open: reading.Open,
		Wakeups: c.Wakeups, Events: c.Events, Phase: c.CurrentPhase(), Stretches: clean(&c.Stretches),
		PhaseShare: 1, TimerLateness: new(clean(&c.TimerLateness)), Handles: map[string]int{}, Requests: map[string]int{},
		Poll: instrument.PollStats{
			ByEvent: c.ByEvent, ByTimeout: c.ByTimeout, BySignal: c.BySignal,
			Asked: clean(&c.Asked), Lateness: clean(&c.Lateness), Reasons: map[string]uint64{},
		},
	}
	for phase := instrument.Timers; phase <= instrument.Closing; phase++ {
		s.Phases[phase] = &instrument.PhaseStats{Durations: clean(&c.Phases[phase]), Callbacks: c.Callbacks[phase]}
	}
	for reason, n := range c.Reasons {
		if n > 0 {
			s.Poll.Reasons[reasonNames[reason]] = n
		}
		switch Reason(reason) {
		case NextTimer:
			s.Poll.Finite = n
		case NoTimer:
			s.Poll.Infinite = n
		default:
			s.Poll.Zero += n
		}
	}
	for kind, n := range c.Active {
		switch {
		case n <= 0:
		case Kind(kind) < Timer:
			s.Requests[kindNames[kind]] = int(n)
		default:
			s.Handles[kindNames[kind]] = int(n)
		}
	}
	return s
}

// clean returns a copy of a histogram with no negative time in it.
func clean(h *instrument.Histogram) instrument.Histogram {
	return instrument.Histogram{Counts: h.Counts, Sum: max(h.Sum, 0), Max: max(h.Max, 0)}
}

package otelloop

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Open stretches come and go without a trace, as when a process is stopped and goes on.
func TestNoTotalFallsWhenASourceRevisesIt(t *testing.T) {
	random, telemetry := rand.New(rand.NewPCG(1, 2)), &Telemetry{health: newHealth()}
	var stretches []time.Duration
	var before []point
	var longest time.Duration
	for range 200 {
		if random.IntN(3) == 0 {
			stretches = append(stretches, time.Duration(random.Int64N(1e7)))
		}
		s := snapshot(1, stretches...)
		s.Open = time.Duration(random.Int64N(1<<random.IntN(36))) * time.Duration(random.IntN(2))
		s.Busy += s.Open
		s.Spent[instrument.CauseIO], s.Blocked["read"], longest = s.Busy, s.Busy, max(longest, s.Busy)

		now := telemetry.read(telemetry.subjects([]*instrument.Snapshot{s}, nil)[0], nil).points
		for _, was := range before {
			if was.metric.kind != counter && was.metric.kind != histogram {
				continue
			}
			p := now[slices.IndexFunc(now, was.sameSeries)]
			if lost := was.since(&p); lost.value > 0 || lost.count > 0 {
				t.Fatalf("%s %s fell by %v, or %d counts", p.metric.name, p.label, lost.value, lost.count)
			}
			if p.metric.name == "eventloop.blocked.time" {
				equal(t, "blocked time", p.value, longest.Seconds())
			}
		}
		before = now
	}
	telemetry.subjects(nil, nil)
	equal(t, "loops remembered", len(telemetry.peaks.byLoop), 0)
}

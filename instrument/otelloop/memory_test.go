package otelloop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// Open stretches come and go without a trace, as when a process is stopped and goes on.
func TestNoTotalFallsWhenASourceRevisesIt(t *testing.T) {
	random, telemetry := rand.New(rand.NewPCG(1, 2)), newTelemetry(nil)
	var stretches []time.Duration
	var before []dataPoint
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
	for range forgetAfter + 1 {
		telemetry.subjects(nil, nil)
	}
	equal(t, "loops remembered", len(telemetry.memory.byLoop), 0)
}

// A source works its times out anew for each snapshot, and the loops of its process come and go.
func TestNoStartTimeOrResourceMoves(t *testing.T) {
	random, receiver, source := rand.New(rand.NewPCG(3, 4)), otlptest.Start(t), new(source)
	exporter, stop := exportTo(t, receiver, source)
	wavering := func(loop int) *instrument.Snapshot {
		s := snapshot(1, time.Millisecond)
		s.Loop, s.Runtime = fmt.Sprint("loop", loop), instrument.RuntimeEmbedded
		s.Since, s.ProcessStart = epoch.Add(time.Duration(random.IntN(1000))), epoch.Add(time.Duration(random.IntN(2e6)))
		return s
	}
	for round := range 12 {
		source.set(wavering(round/3), wavering(round/3+1))
		must(t, exporter.Flush(t.Context()))
	}
	source.set()
	must(t, exporter.Flush(t.Context())) // between an exit and its notice
	source.End(exited(wavering(4)))
	stop()

	for name, series := range map[string]int{
		"eventloop.iterations": 5, "eventloop.lag": 5, "eventloop.pool.run.duration": 1, "loopscope.export.failures": 3, "process.cpu.time": 2,
	} {
		seen := map[string]bool{}
		for _, p := range receiver.Points(name) {
			seen[fmt.Sprint(p.Resource, p.Attrs, p.Start.UnixNano())] = true
		}
		equal(t, "series of "+name, len(seen), series)
	}
}

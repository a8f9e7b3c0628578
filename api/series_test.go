package api

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

func total(column []float32) (sum float64) {
	for _, value := range column {
		sum += float64(value)
	}
	return sum
}

func TestEveryResolutionKeepsSumsAndMaxima(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history, r := new(source), timeline.NewMemory(), rand.New(rand.NewPCG(5, 6))
		l := from.add("a", instrument.LiveRunning)
		s := start(t, from, Options{History: history})
		var busy time.Duration
		var stretches int
		pass(time.Second / 2)
		check := func(query string, step int) {
			t.Helper()
			series := fetch[timeline.Series](t, s, "/loops/a-loop/series?"+query)
			var counted float64
			for _, column := range series.Columns["stretches"] {
				counted += total(column)
			}
			got := fmt.Sprint(series.StepS, math.Round(total(series.Columns["time_ms"]["busy"])), counted, slices.Max(series.Columns["lag_ms"]["max"]))
			expect(t, query+": step, busy time, stretches and worst lag", got, fmt.Sprint(step, busy.Milliseconds(), stretches, 480))
		}
		run := func(seconds, every int) {
			for range seconds / every {
				stretch := time.Duration(1+r.IntN(50)) * time.Millisecond
				if stretches++; stretches == 20 {
					stretch = 480 * time.Millisecond
				}
				from.work(l, stretch)
				busy += stretch
				pass(time.Duration(every) * time.Second)
			}
		}
		run(95, 1)
		check("from=15m", 1)
		check("from=15m&points=10", 9)
		run(1003, 1)
		check("from=1h", 10)
		run(4*3600, 100)
		check("from=7d", 60)
		run(16*3600, 1000)
		check("from=7d", 600)

		// A loop that has gone is answered from the history, by a later server too.
		from.change(func() { from.loops = nil })
		pass(time.Minute)
		s.Close()
		s = start(t, from, Options{History: history})
		check("from=7d", 600)
		expect(t, "past loops", services(fetch[loopList](t, s, "/loops?past=true")), "a:running")
		expect(t, "watched", fetch[timeline.Loop](t, s, "/loops/a-loop").Now != nil, false)
	})
}

func TestALoopKeepsItsPastAcrossARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history := new(source), timeline.NewMemory()
		l := from.add("a", instrument.LiveRunning)
		before := start(t, from, Options{History: history})
		from.work(l, 200*time.Millisecond)
		stall := from.Publish(stallOf(l, instrument.Ended, 200))
		pass(15 * time.Second)
		before.Close()
		pass(30 * time.Second)

		from = new(source)
		l = from.add("a", instrument.LiveRunning)
		s := start(t, from, Options{History: history})
		from.work(l, 7*time.Millisecond)
		pass(15 * time.Second)
		series := fetch[timeline.Series](t, s, "/loops/a-loop/series?from=1h")
		expect(t, "series", fmt.Sprint(series.Watched, series.Columns["time_ms"]["busy"]), "[true true false false true true] [200 0 0 0 7 0]")
		expect(t, "last stall", fetch[timeline.Loop](t, s, "/loops/a-loop").LastStall.ID, stall.ID)
	})
}

func TestALoopsLastMomentsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		l := from.add("a", instrument.LiveRunning)
		s := start(t, from, Options{})
		pass(2500 * time.Millisecond)
		from.work(l, 40*time.Millisecond)
		last := from.Loops()[0]
		last.Liveness = instrument.LiveExited
		from.change(func() { from.loops = nil })
		from.End(last)
		for _, want := range []string{"[0 0 40]", "[40]"} { // while it is listed, and from the history
			pass(0)
			expect(t, "busy time", fmt.Sprint(fetch[timeline.Series](t, s, "/loops/a-loop/series").Columns["time_ms"]["busy"]), want)
			pass(time.Minute)
		}
	})
}

func TestACoarserTierStandsInForOneThatWasTrimmed(t *testing.T) {
	history, begin := timeline.NewMemory(), time.Now().Add(-time.Hour).Truncate(10*time.Minute)
	bin := func(tier int, at time.Time) timeline.Bin {
		step, busy := timeline.Tiers[tier].Step, timeline.Between(new(instrument.Snapshot), &instrument.Snapshot{Busy: time.Millisecond})
		return timeline.Bin{Loop: "a", Step: step, Start: at.Truncate(step), Measures: busy}
	}
	_ = history.SaveLoops([]instrument.Summary{{Identity: instrument.Identity{Loop: "a"}, Start: begin, Time: time.Now()}})
	_ = history.SaveBins([]timeline.Bin{bin(0, time.Now().Add(-time.Minute)), bin(1, begin), bin(2, begin)})
	series := fetch[timeline.Series](t, start(t, new(source), Options{History: history}), "/loops/a/series")
	expect(t, "step, and the first one watched", fmt.Sprint(series.StepS, series.Watched[:2]), "60 [true false]")
}

package api

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

func TestTheLastSecondsAreKeptSmallAndTrue(t *testing.T) {
	r, begin := rand.New(rand.NewPCG(7, 8)), time.Now().Truncate(tick)
	var kept seconds
	var points []point
	for i := range 3 * liveSeconds {
		p := point{{lagMS, "p99"}: 0, {timeMS, "wait"}: 1000 * r.Float64(), {turns, "iterations"}: float64(r.IntN(1e6))}
		for n := range 10 {
			p.add(stretches, bands[8*(5+n+r.IntN(2))], float64(r.IntN(30)))
			p.add(phaseMS, instrument.Phase(n%7+1).String(), 5*r.Float64())
		}
		kept.add(p, begin.Add(time.Duration(i)*tick+tick/2))
		points = append(points, p)
	}

	bins := kept.bins("a")
	expect(t, "seconds kept", len(bins), liveSeconds)
	for i, bin := range bins {
		i += len(points) - liveSeconds
		expect(t, "start", bin.Start.Sub(begin), time.Duration(i)*tick)
		if got := unpack(bin.Point); !maps.EqualFunc(got, points[i], func(a, b float64) bool { return math.Abs(a-b) <= 0.001 }) {
			t.Fatalf("second %d: got %v, want %v", i, got, points[i])
		}
	}
	if size := cap(kept.data); size > 14_000 {
		t.Errorf("they take %d bytes", size)
	}
}

package timeline

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

func TestTheLastSecondsAreKeptSmallAndTrue(t *testing.T) {
	r, begin := rand.New(rand.NewPCG(7, 8)), time.Now().Truncate(readEvery)
	var kept seconds
	var added []measures
	for i := range 3 * liveSeconds {
		p := measures{{lagMS, "p99"}: 0, {timeMS, "wait"}: 1000 * r.Float64(), {turns, "iterations"}: float64(r.IntN(1e6))}
		for n := range 10 {
			p.add(stretches, bands[8*(5+n+r.IntN(2))], float64(r.IntN(30)))
			p.add(phaseMS, instrument.Phase(n%7+1).String(), 5*r.Float64())
		}
		kept.add(p, begin.Add(time.Duration(i)*readEvery+readEvery/2))
		added = append(added, p)
	}

	bins := kept.bins("a")
	if len(bins) != liveSeconds {
		t.Fatalf("%d seconds are kept", len(bins))
	}
	for i, bin := range bins {
		i += len(added) - liveSeconds
		if start := bin.Start.Sub(begin); start != time.Duration(i)*readEvery {
			t.Fatalf("second %d starts at %s", i, start)
		}
		if got := unpack(bin.Measures); !maps.EqualFunc(got, added[i], func(a, b float64) bool { return math.Abs(a-b) <= 0.001 }) {
			t.Fatalf("second %d: got %v, want %v", i, got, added[i])
		}
	}
	if size := cap(kept.data); size > 14_000 {
		t.Errorf("they take %d bytes", size)
	}
}

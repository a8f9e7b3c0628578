package libuv

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

func TestEstimateNeverFallsAndKeepsItsProportions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var e estimate
	var records, sum float64
	for range 200 {
		e.shared = true
		shared, before, window := e.total, slices.Clone(e.total), make([]instrument.Histogram, 2)
		for range 1 + random.IntN(3) {
			for range 1 + random.IntN(20) {
				window[random.IntN(2)].Record(time.Duration(random.IntN(1e6)))
			}
			e.absorb(window, time.Second)
		}
		e.closeWindow()
		factor := 3 * random.Float64()
		e.fill(factor)

		n, d := window[0].Count()+window[1].Count(), window[0].Sum+window[1].Sum
		records, sum = records+float64(n)*(1+factor), sum+float64(d)*(1+factor)
		for i := range before {
			was, is := &before[i].Durations, &e.total[i].Durations
			if shared[i].Durations != *was {
				t.Fatal("a snapshot was changed")
			}
			for bucket, count := range was.Counts {
				if is.Counts[bucket] < count || is.Sum < was.Sum {
					t.Fatal("a total fell")
				}
			}
		}
	}
	all := e.total[0].Durations
	all.Merge(&e.total[1].Durations)
	if n, d := all.Count(), all.Sum; math.Abs(float64(n)-records) > 2 || math.Abs(float64(d)-sum) > 1e3 {
		t.Errorf("got %d records of %s, want %.0f of %.0f ns", n, d, records, sum)
	}
}

func TestStallIsNotScaled(t *testing.T) {
	var e estimate
	window := make([]instrument.Histogram, 1)
	window[0].Record(time.Millisecond)
	window[0].Record(time.Second)
	e.absorb(window, 100*time.Millisecond)
	e.fill(100)
	if h := &e.total[0].Durations; h.Count() != 102 || h.Counts[instrument.Bucket(time.Second)] != 1 || h.Sum > 1110*time.Millisecond {
		t.Errorf("%d records of %s", h.Count(), h.Sum)
	}
}

func TestCoverage(t *testing.T) {
	var c coverage
	shares := []float64{c.share()}
	c.begin(100)
	c.extend(200, 200)
	shares = append(shares, c.share())
	c.begin(400)
	c.extend(500, 600)
	if shares = append(shares, c.share()); !slices.Equal(shares, []float64{0, 1, 0.4}) {
		t.Errorf("got %v", shares)
	}
}

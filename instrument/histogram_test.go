package instrument

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// anyDuration is spread evenly over the orders of magnitude from 1 µs to four hours.
func anyDuration(r *rand.Rand) time.Duration {
	return time.Duration(1e3 * math.Pow(4*3600e6, r.Float64()))
}

func within(got, want time.Duration, share float64) bool {
	return math.Abs(float64(got-want)) <= share*float64(want)
}

func TestBucketBoundsAreInclusive(t *testing.T) {
	for i := range Buckets - 1 {
		if at, past := Bucket(UpperBound(i)), Bucket(UpperBound(i)+1); at != i || past != i+1 {
			t.Errorf("bound %d falls in bucket %d, and one more in %d", i, at, past)
		}
	}
	if Bucket(-1) != 0 || Bucket(math.MaxInt64) != Buckets-1 {
		t.Error("the extremes are not in the outer buckets")
	}
}

func TestQuantilesAreWithinFivePercent(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var h Histogram
		values := make([]time.Duration, 1+r.IntN(500))
		for i := range values {
			values[i] = anyDuration(r)
			h.Record(values[i])
		}
		slices.Sort(values)
		for _, q := range []float64{0, 0.1, 0.5, 0.99, 1} {
			want := values[max(int(math.Ceil(q*float64(len(values)))), 1)-1]
			if got := h.Quantile(q); !within(got, want, 0.05) {
				t.Fatalf("quantile %g of %d values is %s, want %s", q, len(values), got, want)
			}
		}
	}
}

func TestMergeAndSubtractAreInverse(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		var a, b, both Histogram
		for range 50 {
			x, y := anyDuration(r), anyDuration(r)
			a.Record(x)
			b.Record(y)
			both.Record(x)
			both.Record(y)
		}
		merged := a
		if merged.Merge(&b); merged != both {
			t.Fatal("merging differs from recording both")
		}
		if merged.Subtract(&a); merged.Counts != b.Counts || merged.Sum != b.Sum || !within(merged.Max, b.Max, 0.05) {
			t.Fatalf("subtracting leaves max %s and sum %s, want %s and %s", merged.Max, merged.Sum, b.Max, b.Sum)
		}
	}
}

func TestExponentialUsesOpenTelemetrysIndex(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 10_000 {
		var h Histogram
		d := anyDuration(r)
		h.Record(d)
		h.Record(0)
		want := int32(math.Ceil(math.Log2(d.Seconds())*(1<<Scale))) - 1
		if zero, offset, counts := h.Exponential(); zero != 1 || offset != want || !slices.Equal(counts, []uint64{1}) {
			t.Fatalf("%s gives zero count %d, offset %d, counts %v; want offset %d", d, zero, offset, counts, want)
		}
	}
}

func TestRecordDoesNotAllocate(t *testing.T) {
	var h, other Histogram
	if n := testing.AllocsPerRun(100, func() { h.Record(time.Millisecond); other.Merge(&h); h.Quantile(0.5) }); n != 0 {
		t.Errorf("%g allocations", n)
	}
}

func TestLagIsWeightedByTime(t *testing.T) {
	// One stall of 100 s in 1,000 s, among a million short stretches.
	s := Snapshot{Wait: 890 * time.Second}
	for range 1_000_000 {
		s.Stretches.Record(10 * time.Microsecond)
	}
	for _, open := range []bool{true, false} {
		if s.Open = 100 * time.Second; !open {
			s.Stretches.Record(s.Open)
			s.Open = 0
		}
		lag := s.Lag()
		if p50, p99 := lag.Quantile(0.5), lag.Quantile(0.99); p50 > time.Microsecond || !within(p99, 90*time.Second, 0.09) {
			t.Errorf("open %t: p50 %s and p99 %s, want 0 and 90 s", open, p50, p99)
		}
		if mean := MeanLag(&lag); !within(mean, 5*time.Second, 0.1) || lag.Max != 100*time.Second {
			t.Errorf("open %t: mean %s and max %s, want 5 s and 100 s", open, mean, lag.Max)
		}
	}
}

func TestLagNeverShrinks(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	var s Snapshot
	before := s.Lag()
	for range 3000 {
		switch step := anyDuration(r) / 1000; {
		case s.Open == 0 && r.IntN(2) == 0:
			s.Wait += step
		case r.IntN(3) == 0:
			s.Stretches.Record(s.Open + step)
			s.Open = 0
		default:
			s.Open += step
		}
		after := s.Lag()
		for i := range after.Counts {
			if after.Counts[i] < before.Counts[i] {
				t.Fatalf("bucket %d fell from %d to %d", i, before.Counts[i], after.Counts[i])
			}
		}
		before = after
	}
}

func BenchmarkRecord(b *testing.B) {
	var h Histogram
	for d := time.Duration(0); b.Loop(); d += 997 {
		h.Record(d & (1<<24 - 1))
	}
}

package instrument

import "time"

// LagUnit is the span of wall time that one count of a lag histogram stands for.
const LagUnit = time.Microsecond

// Lag returns how long an event arriving at a random moment would have waited for the loop.
// The histogram is weighted by time: each count is one [LagUnit] of the loop's life. Its Sum
// would overflow within hours of stalling and is left zero; see [MeanLag].
//
// During a wait the lag is zero, and during a busy stretch it falls evenly from the stretch's
// length to zero, so the stretches determine it. The open one counts as if it ended now.
// No bucket ever shrinks from one snapshot to the next.
func (s *Snapshot) Lag() Histogram {
	return lag(&s.Stretches, s.Open, s.Wait)
}

// LagSince returns the lag of the time between an earlier snapshot of the same loop and s.
func (s *Snapshot) LagSince(earlier *Snapshot) Histogram {
	now, then := s.Lag(), earlier.Lag()
	now.Subtract(&then)
	return now
}

func lag(stretches *Histogram, open, wait time.Duration) Histogram {
	h := Histogram{Max: max(stretches.Max, open)}
	openBucket := Bucket(open)
	var longer float64 // stretches that span the whole of bucket i
	for i := Buckets - 1; i >= 0; i-- {
		within := float64(stretches.Counts[i])
		if open > 0 && i == openBucket {
			within++
		}
		if within+longer == 0 {
			continue
		}
		var lower time.Duration
		if i > 0 {
			lower = upper[i-1]
		}
		weight := within*float64(middle[i]-lower) + longer*float64(upper[i]-lower)
		h.Counts[i] = uint64(weight / float64(LagUnit))
		longer += within
	}
	h.Counts[0] += uint64(wait / LagUnit)
	return h
}

// MeanLag returns the mean of a histogram made by [Snapshot.Lag] or [Snapshot.LagSince].
// It takes the first bucket, which is nearly all waiting, as zero.
func MeanLag(h *Histogram) time.Duration {
	var sum float64
	for i := 1; i < Buckets; i++ {
		sum += float64(h.Counts[i]) * float64(middle[i])
	}
	return time.Duration(sum / float64(max(h.Count(), 1)))
}

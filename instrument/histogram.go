package instrument

import (
	"math"
	"math/bits"
	"time"
)

// The buckets are those of an OpenTelemetry exponential histogram of seconds at [Scale]:
// eight to each doubling, from 2⁻²⁰ s (0.95 µs) to 2¹⁴ s (4.5 hours).
const (
	// Scale is the OpenTelemetry scale of the buckets.
	Scale = 3
	// Buckets is their number. The first holds all that is shorter than the range, the
	// last all that is longer.
	Buckets = (maxExponent-minExponent)<<Scale + 2
	// ZeroThreshold is the upper bound of the first bucket, in seconds.
	ZeroThreshold = 1.0 / (1 << -minExponent)

	minExponent = -20
	maxExponent = 14
	// A cell is a sixteenth of a doubling, so it never spans more than two buckets.
	cellBits = 4
)

var (
	upper  [Buckets]time.Duration
	middle [Buckets]time.Duration
	// cells holds the first bucket of each cell.
	cells [64 << cellBits]uint16
)

func init() {
	for i := range upper {
		bound := math.Exp2(float64(i)/(1<<Scale)+minExponent) * float64(time.Second)
		upper[i] = time.Duration(bound)
		middle[i] = time.Duration(bound * 2 / (1 + math.Exp2(1.0/(1<<Scale))))
	}
	middle[0] = upper[0] / 2
	upper[Buckets-1] = math.MaxInt64

	bucket := 0
	for cell := range cells {
		for cellOf(upper[bucket]) < cell && bucket < Buckets-1 {
			bucket++
		}
		cells[cell] = uint16(bucket)
	}
}

func cellOf(d time.Duration) int {
	top := bits.Len64(uint64(d)) - 1
	return top<<cellBits | int(d>>(top-cellBits))&(1<<cellBits-1)
}

// Bucket returns the index of the bucket that holds d.
func Bucket(d time.Duration) int {
	if d <= upper[0] {
		return 0
	}
	i := int(cells[cellOf(d)])
	if d > upper[i] {
		i++
	}
	return i
}

// UpperBound returns the longest duration that bucket i holds.
func UpperBound(i int) time.Duration { return upper[i] }

// Middle returns the duration that stands for bucket i. Between 1 µs and 4.5 hours it is
// within 4.4% of all that the bucket holds.
func Middle(i int) time.Duration { return middle[i] }

// Histogram counts durations. The zero value is empty, and no method but Exponential
// allocates. It is not safe for concurrent use.
type Histogram struct {
	Counts [Buckets]uint64
	Sum    time.Duration
	Max    time.Duration
}

// Record counts one duration. A negative one counts as zero.
func (h *Histogram) Record(d time.Duration) {
	d = max(d, 0)
	h.Counts[Bucket(d)]++
	h.Sum += d
	h.Max = max(h.Max, d)
}

// Count returns how many durations were recorded.
func (h *Histogram) Count() (n uint64) {
	for _, count := range &h.Counts {
		n += count
	}
	return n
}

// Merge adds all that other holds.
func (h *Histogram) Merge(other *Histogram) {
	for i, count := range &other.Counts {
		h.Counts[i] += count
	}
	h.Sum += other.Sum
	h.Max = max(h.Max, other.Max)
}

// Subtract removes an earlier copy of h, leaving what was recorded since. Max stays exact
// if it has grown, and otherwise is as good as the buckets.
func (h *Histogram) Subtract(earlier *Histogram) {
	highest := -1
	for i := range &h.Counts {
		h.Counts[i] -= min(h.Counts[i], earlier.Counts[i])
		if h.Counts[i] > 0 {
			highest = i
		}
	}
	h.Sum = max(h.Sum-earlier.Sum, 0)
	switch {
	case highest < 0:
		h.Max = 0
	case h.Max <= earlier.Max:
		h.Max = min(h.Max, middle[highest])
	}
}

// Quantile returns the duration that the share q of the records do not exceed, or zero if
// there are none.
func (h *Histogram) Quantile(q float64) time.Duration {
	total := h.Count()
	rank := max(uint64(math.Ceil(q*float64(total))), 1)
	if rank >= total {
		return h.Max
	}
	var seen uint64
	for i, count := range &h.Counts {
		if seen += count; seen >= rank {
			return min(middle[i], h.Max)
		}
	}
	return h.Max
}

// Exponential returns h as the buckets of an OpenTelemetry exponential histogram of seconds,
// with [Scale] and [ZeroThreshold]. The counts are a copy.
func (h *Histogram) Exponential() (zeroCount uint64, offset int32, counts []uint64) {
	first, end := 1, Buckets
	for first < end && h.Counts[first] == 0 {
		first++
	}
	for end > first && h.Counts[end-1] == 0 {
		end--
	}
	if first == end {
		return h.Counts[0], 0, nil
	}
	return h.Counts[0], int32(minExponent<<Scale + first - 1), append(counts, h.Counts[first:end]...)
}

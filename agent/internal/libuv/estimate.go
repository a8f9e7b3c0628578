package libuv

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// shapeRecords is how many records make a shape that is worth no more adding to.
const shapeRecords = 4000

// estimate adds up a set of histograms over windows, and fills the gaps between them with copies of
// the shape: the records of the latest window, or its latest few thousand. No total ever falls.
type estimate struct {
	// total is in the form that snapshots take. While it is shared with them, a change makes a copy.
	total  []instrument.PhaseStats
	shared bool
	// seen is the open window as last absorbed.
	seen  []instrument.Histogram
	shape []sparseHistogram
	// stale says that the shape is to give way to the next records.
	stale bool
}

// sparseHistogram is a histogram without its empty buckets. Every loop keeps several for good.
type sparseHistogram struct {
	counts map[uint16]uint32
	sum    time.Duration
	// carry is the fraction of a record that filling has left over.
	carry float64
}

// edit makes total ready for a change.
func (e *estimate) edit(size int) {
	if e.total == nil || e.shared {
		e.total, e.shared = append(make([]instrument.PhaseStats, 0, size), e.total...)[:size], false
	}
}

// absorb adds what is new in the open window. Records from the bucket of longest on count as they
// are, but are no part of the shape.
func (e *estimate) absorb(window []instrument.Histogram, longest time.Duration) {
	if e.seen == nil {
		e.seen = make([]instrument.Histogram, len(window))
	}
	if slices.Equal(e.seen, window) {
		return
	}
	e.edit(len(window))
	if e.shape == nil {
		e.shape = make([]sparseHistogram, len(window))
	}
	records, _ := totals(e.shape)
	for i := range window {
		latest, shape := window[i], &e.shape[i]
		added := latest
		added.Subtract(&e.seen[i])
		e.seen[i] = latest
		e.total[i].Durations.Merge(&added)
		if e.stale || records > shapeRecords || shape.counts == nil {
			shape.counts, shape.sum = map[uint16]uint32{}, 0
		}
		shape.add(&added, instrument.Bucket(longest))
	}
	e.stale = false
}

// discount takes time out of one histogram's shape, so that filling does not multiply an accident.
func (e *estimate) discount(i int, d time.Duration) {
	if e.shape != nil {
		e.shape[i].sum = max(e.shape[i].sum-d, 0)
	}
}

// add takes in the buckets before end.
func (p *sparseHistogram) add(h *instrument.Histogram, end int) {
	var rough time.Duration
	for bucket, count := range h.Counts[:end] {
		if count > 0 {
			p.counts[uint16(bucket)] += uint32(count)
			rough += time.Duration(count) * instrument.Middle(bucket)
		}
	}
	if slices.Max(h.Counts[end:]) > 0 {
		p.sum += rough
	} else {
		p.sum += h.Sum
	}
}

// closeWindow returns the length of all the window's records.
func (e *estimate) closeWindow() (sum time.Duration) {
	for i := range e.seen {
		sum += e.seen[i].Sum
	}
	e.seen, e.stale = nil, true
	return sum
}

// fill adds the shape, times a factor.
func (e *estimate) fill(factor float64) {
	e.edit(len(e.shape))
	for i := range e.shape {
		shape, total := &e.shape[i], &e.total[i].Durations
		for bucket, count := range shape.counts {
			shape.carry += float64(count) * factor
			whole := uint64(shape.carry)
			total.Counts[bucket] += whole
			shape.carry -= float64(whole)
		}
		total.Sum += time.Duration(float64(shape.sum) * factor)
	}
}

func totals(shape []sparseHistogram) (records uint64, sum time.Duration) {
	for _, p := range shape {
		for _, count := range p.counts {
			records += uint64(count)
		}
		sum += p.sum
	}
	return records, sum
}

// coverage says what share of the time since the first window has been in windows.
type coverage struct {
	first probes.Time
	// from and to bound the latest window, and before is the length of the earlier ones.
	from, to probes.Time
	before   time.Duration
	// until is the time up to which all this is known.
	until probes.Time
}

func (c *coverage) begin(now probes.Time) {
	if c.first == 0 {
		c.first = now
	}
	c.before += c.to.Sub(c.from)
	c.from, c.to, c.until = now, now, now
}

// extend says that the latest window has lasted up to a time, as of now.
func (c *coverage) extend(to, now probes.Time) { c.to, c.until = max(to, c.from), now }

func (c *coverage) share() float64 {
	switch covered := c.before + c.to.Sub(c.from); {
	case c.first == 0:
		return 0
	case covered >= c.until.Sub(c.first):
		return 1
	default:
		return float64(covered) / float64(c.until.Sub(c.first))
	}
}

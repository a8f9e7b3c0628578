package uv

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// shapeRecords is how many records make a shape that is worth no more adding to.
const shapeRecords = 4000

// estimate adds up a set of histograms over windows, and fills the gaps between them in the shape
// of the latest. No total ever falls.
type estimate struct {
	total []instrument.Histogram
	// changed says that total has, since it was last cleared.
	changed bool
	// seen is the open window as last absorbed.
	seen  []instrument.Histogram
	shape []instrument.Histogram
	// stale says that the shape is to give way to the next records.
	stale bool
	// carry is each histogram's fraction of a record that filling has left over.
	carry []float64
}

func (e *estimate) grow(size int) {
	if e.total == nil {
		e.total, e.carry = make([]instrument.Histogram, size), make([]float64, size)
	}
}

// absorb adds what is new in the open window. Records past the bucket of longest count as they
// are, but are no part of the shape.
func (e *estimate) absorb(window []instrument.Histogram, longest time.Duration) {
	e.grow(len(window))
	if e.seen == nil {
		e.seen = make([]instrument.Histogram, len(window))
	}
	if slices.Equal(e.seen, window) {
		return
	}
	if records, _ := weigh(e.shape); e.shape == nil || e.stale || records > shapeRecords {
		e.shape, e.stale = make([]instrument.Histogram, len(window)), false
	}
	for i := range window {
		latest := window[i]
		news := latest
		news.Subtract(&e.seen[i])
		e.seen[i], e.changed = latest, true
		e.total[i].Merge(&news)
		cut(&news, instrument.Bucket(longest))
		e.shape[i].Merge(&news)
	}
}

// cut removes the buckets from first on.
func cut(h *instrument.Histogram, first int) {
	if !slices.ContainsFunc(h.Counts[first:], func(count uint64) bool { return count > 0 }) {
		return
	}
	clear(h.Counts[first:])
	h.Sum = 0
	for i, count := range h.Counts[:first] {
		h.Sum += time.Duration(count) * instrument.Middle(i)
	}
}

func (e *estimate) closeWindow() { e.seen, e.stale = nil, true }

// fill adds the shape, times a factor.
func (e *estimate) fill(factor float64) {
	for i := range e.shape {
		for bucket, count := range &e.shape[i].Counts {
			if count > 0 {
				e.carry[i] += float64(count) * factor
				whole := uint64(e.carry[i])
				e.total[i].Counts[bucket] += whole
				e.carry[i] -= float64(whole)
			}
		}
		e.total[i].Sum += time.Duration(float64(e.shape[i].Sum) * factor)
		e.changed = true
	}
}

func weigh(histograms []instrument.Histogram) (records uint64, sum time.Duration) {
	for i := range histograms {
		records, sum = records+histograms[i].Count(), sum+histograms[i].Sum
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

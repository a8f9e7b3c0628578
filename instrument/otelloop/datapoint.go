package otelloop

import (
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/loopscope/loopscope/instrument"
)

// dataPoint is one value of one series, in a form that each output translates.
type dataPoint struct {
	metric *metric
	// label is the value of the metric's by attribute.
	label string
	// value is a number, or a histogram's sum.
	value float64
	start time.Time
	// ended says that the series has ended, and so has no value.
	ended bool
	// The rest is an exponential histogram at instrument.Scale.
	count, zeros uint64
	offset       int32
	counts       []uint64
}

// pointList gathers what the metrics read of one subject.
type pointList struct {
	list []dataPoint
	// metric is being read, and its totals add up from start.
	metric *metric
	start  time.Time
}

func (p *pointList) number(label string, value float64) {
	p.list = append(p.list, dataPoint{metric: p.metric, label: label, value: value, start: p.start})
}

// histogram adds h, unless it is nil.
func (p *pointList) histogram(label string, h *instrument.Histogram) {
	if h != nil {
		p.buckets(label, h, h.Sum.Seconds())
	}
}

func (p *pointList) buckets(label string, h *instrument.Histogram, sum float64) {
	p.number(label, sum)
	last := &p.list[len(p.list)-1]
	last.zeros, last.offset, last.counts = h.Exponential()
	last.addUp()
}

func (p *dataPoint) sameSeries(q dataPoint) bool { return p.metric == q.metric && p.label == q.label }

// raise makes every part of p at least that of an earlier point of its series, in place.
func (p *dataPoint) raise(earlier *dataPoint) {
	p.value, p.zeros = max(p.value, earlier.value), max(p.zeros, earlier.zeros)
	if len(p.counts) == 0 {
		p.offset, p.counts = earlier.offset, earlier.counts
	} else if len(earlier.counts) > 0 {
		below := max(p.offset-earlier.offset, 0)
		p.offset, p.counts = p.offset-below, slices.Insert(p.counts, 0, make([]uint64, below)...)
		from := int(earlier.offset - p.offset)
		p.counts = append(p.counts, make([]uint64, max(from+len(earlier.counts)-len(p.counts), 0))...)
		for i, n := range earlier.counts {
			p.counts[from+i] = max(p.counts[from+i], n)
		}
	}
	p.addUp()
}

// addUp derives count from the buckets.
func (p *dataPoint) addUp() {
	p.count = p.zeros
	for _, n := range p.counts {
		p.count += n
	}
}

// since returns what was added to p after an earlier point of its series. No part is negative.
func (p dataPoint) since(earlier *dataPoint) dataPoint {
	p.value = max(p.value-earlier.value, 0)
	p.zeros -= min(p.zeros, earlier.zeros)
	p.counts = slices.Clone(p.counts)
	for i := range p.counts {
		if j := i + int(p.offset-earlier.offset); j >= 0 && j < len(earlier.counts) {
			p.counts[i] -= min(p.counts[i], earlier.counts[j])
		}
	}
	p.addUp()
	for len(p.counts) > 0 && p.counts[len(p.counts)-1] == 0 {
		p.counts = p.counts[:len(p.counts)-1]
	}
	for len(p.counts) > 0 && p.counts[0] == 0 {
		p.counts, p.offset = p.counts[1:], p.offset+1
	}
	return p
}

// reading is the points of one subject at one moment.
type reading struct {
	time time.Time
	// attributes tell a loop from the others of its process.
	attributes []attribute.KeyValue
	points     []dataPoint
	// exemplars belong to the metrics in which stalls show.
	exemplars []exemplar
}

// dropEnded removes the ends of series, for an output in which a series ends by being left out.
func (r *reading) dropEnded() {
	r.points = slices.DeleteFunc(r.points, func(p dataPoint) bool { return p.ended })
}

// attributesOf returns all of a point's attributes, in buffer.
func (r *reading) attributesOf(p *dataPoint, buffer []attribute.KeyValue) []attribute.KeyValue {
	buffer = append(buffer[:0], r.attributes...)
	if p.metric.by != "" {
		buffer = append(buffer, text(p.metric.by, p.label))
	}
	return buffer
}

func (r *reading) exemplarsOf(p *dataPoint) []exemplar {
	if !p.metric.stalls {
		return nil
	}
	return r.exemplars
}

// exemplar links a metric to the span of a stall.
type exemplar struct {
	time    time.Time
	seconds float64
	span    trace.SpanContext
}

// exemplarCache holds each loop's latest exemplars, oldest first, in a slice that is never changed.
type exemplarCache = lru.Cache[string, []exemplar]

const (
	loopsWithExemplars = 1024
	exemplarsPerLoop   = 4
)

package otelloop

import (
	"maps"
	"slices"
	"sync"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// endedPatience is how long a loop's last snapshot is offered to a collector that does not take it.
	endedPatience = 10 * time.Minute
	// earlyExportAt is how many ended loops bring the next export forward.
	earlyExportAt = 250
	// forgetAfter is how many exports may miss a subject before its past is forgotten. One is too
	// few: a loop is missing between its exit and the notice of it.
	forgetAfter = 3
)

// stream is the memory of a series of exports to one receiver: what it has been told, and which
// loops have ended since. Only end may be called during an export.
type stream struct {
	temporality sdkmetric.TemporalitySelector
	health      *health
	// exportEarly is signalled when ended loops should not wait for the next export.
	exportEarly chan struct{}

	round     int
	delivered map[string]delivered // by subject

	mu    sync.Mutex
	ended []*instrument.Snapshot
}

// delivered is the last reading of a subject that arrived. It has points only where deltas are wanted.
type delivered struct {
	round  int
	time   time.Time
	points []dataPoint
	// exemplar is the time of the latest exemplar.
	exemplar time.Time
}

func newStream(temporality sdkmetric.TemporalitySelector, health *health) *stream {
	return &stream{temporality: temporality, health: health, exportEarly: make(chan struct{}, 1), delivered: map[string]delivered{}}
}

// end keeps a loop's last snapshot for the next export.
func (st *stream) end(last *instrument.Snapshot) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.ended) == maxEnded {
		st.ended = slices.Delete(st.ended, 0, 1)
		st.health.drop(droppedEnded, 1)
	}
	st.ended = append(st.ended, last)
	if len(st.ended) == earlyExportAt {
		select {
		case st.exportEarly <- struct{}{}:
		default:
		}
	}
}

// begin starts an export, and returns the loops that it must report for the last time.
func (st *stream) begin() []*instrument.Snapshot {
	maps.DeleteFunc(st.delivered, func(_ string, before delivered) bool { return st.round-before.round >= forgetAfter })
	st.round++
	st.mu.Lock()
	defer st.mu.Unlock()
	ended := st.ended
	st.ended = nil
	return ended
}

// temporalityOf returns how the receiver wants a metric's points.
func (st *stream) temporalityOf(m *metric) metricdata.Temporality {
	switch m.kind {
	case counter:
		return st.temporality(sdkmetric.InstrumentKindObservableCounter)
	case histogram:
		return st.temporality(sdkmetric.InstrumentKindHistogram)
	}
	return metricdata.CumulativeTemporality
}

// undelivered turns a cumulative reading into what the receiver has yet to hear, in place.
// Pass the result to settle once the fate of the reading is known.
func (st *stream) undelivered(subject subject, r *reading) delivered {
	before, now := st.delivered[subject.key], delivered{time: r.time}
	now.exemplar = before.exemplar
	for len(r.exemplars) > 0 && !r.exemplars[0].time.After(before.exemplar) {
		r.exemplars = r.exemplars[1:]
	}
	if n := len(r.exemplars); n > 0 {
		now.exemplar = r.exemplars[n-1].time
	}
	now.points = make([]dataPoint, 0, len(before.points))
	for i := range r.points {
		p := &r.points[i]
		if st.temporalityOf(p.metric) != metricdata.DeltaTemporality {
			continue
		}
		now.points = append(now.points, *p)
		if before.time.IsZero() {
			continue
		}
		if j := slices.IndexFunc(before.points, p.sameSeries); j >= 0 {
			*p = p.since(&before.points[j])
		}
		p.start = before.time
	}
	return now
}

// settle records that a reading has arrived.
func (st *stream) settle(subject subject, now delivered) {
	now.round = st.round
	st.delivered[subject.key] = now
}

// postpone leaves what did not arrive to the next export.
func (st *stream) postpone(subjects []subject) {
	for _, subject := range subjects {
		if before, ok := st.delivered[subject.key]; ok {
			st.settle(subject, before)
		}
		switch s := subject.snapshot; {
		case !subject.ended:
		case time.Since(s.Time) > endedPatience:
			st.health.drop(droppedEnded, 1)
		default:
			st.end(s)
		}
	}
	// A receiver that has just failed is not tried again before the next interval.
	select {
	case <-st.exportEarly:
	default:
	}
}

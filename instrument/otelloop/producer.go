package otelloop

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/loopscope/loopscope/instrument"
)

// Produce makes t a Producer for one of the SDK's metric readers. The histograms are already
// in buckets, which no instrument of a MeterProvider could take.
func (t *Telemetry) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	t.exporting.Lock()
	defer t.exporting.Unlock()
	ended := t.stream.begin()

	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: scopeName, SchemaURL: semconv.SchemaURL}}
	index := map[*metric]int{}
	for _, subject := range t.subjects(t.source.Loops(), ended) {
		r := t.read(subject, nil)
		r.dropEnded()
		t.stream.settle(subject, t.stream.undelivered(subject, &r))
		for i := range r.points {
			p := &r.points[i]
			if _, ok := index[p.metric]; !ok {
				index[p.metric] = len(scope.Metrics)
				scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: p.metric.name, Description: p.metric.help, Unit: p.metric.unit})
			}
			data := &scope.Metrics[index[p.metric]].Data
			*data = aggregate(*data, &r, p, t.stream.temporalityOf(p.metric))
		}
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

// aggregate adds a point to a metric's data, which is nil at first.
func aggregate(data metricdata.Aggregation, r *reading, p *dataPoint, temporality metricdata.Temporality) metricdata.Aggregation {
	attributes := attribute.NewSet(r.attributesOf(p, nil)...)
	number := metricdata.DataPoint[float64]{Attributes: attributes, StartTime: p.start, Time: r.time, Value: p.value}
	switch p.metric.kind {
	case gauge:
		all, _ := data.(metricdata.Gauge[float64])
		return metricdata.Gauge[float64]{DataPoints: append(all.DataPoints, number)}
	case upDown, counter:
		all, _ := data.(metricdata.Sum[float64])
		return metricdata.Sum[float64]{DataPoints: append(all.DataPoints, number), Temporality: temporality, IsMonotonic: p.metric.kind == counter}
	}

	buckets := metricdata.ExponentialHistogramDataPoint[float64]{
		Attributes: attributes, StartTime: p.start, Time: r.time, Count: p.count, Sum: p.value,
		Scale: instrument.Scale, ZeroCount: p.zeros, ZeroThreshold: instrument.ZeroThreshold,
		PositiveBucket: metricdata.ExponentialBucket{Offset: p.offset, Counts: p.counts},
	}
	for _, e := range r.exemplarsOf(p) {
		traceID, spanID := e.span.TraceID(), e.span.SpanID()
		buckets.Exemplars = append(buckets.Exemplars, metricdata.Exemplar[float64]{Time: e.time, Value: e.seconds, TraceID: traceID[:], SpanID: spanID[:]})
	}
	all, _ := data.(metricdata.ExponentialHistogram[float64])
	return metricdata.ExponentialHistogram[float64]{DataPoints: append(all.DataPoints, buckets), Temporality: temporality}
}

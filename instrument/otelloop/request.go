package otelloop

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// request builds an OTLP request that holds the metrics of many processes.
type request struct {
	data   pmetric.Metrics
	stream *stream
	// metrics is the list of the latest resource, and index finds a metric in it.
	metrics    pmetric.MetricSlice
	index      map[*metric]pmetric.Metric
	attributes []attribute.KeyValue
}

func newRequest(stream *stream) *request {
	return &request{data: pmetric.NewMetrics(), stream: stream, index: map[*metric]pmetric.Metric{}}
}

// resource starts the process to which the next readings belong.
func (q *request) resource(attributes []attribute.KeyValue) {
	process := q.data.ResourceMetrics().AppendEmpty()
	process.SetSchemaUrl(semconv.SchemaURL)
	otlp.Put(process.Resource().Attributes(), attributes...)
	scope := process.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(scopeName)
	scope.SetSchemaUrl(semconv.SchemaURL)
	q.metrics = scope.Metrics()
	q.metrics.EnsureCapacity(len(loopMetrics) + len(poolMetrics))
	clear(q.index)
}

func (q *request) add(r *reading) {
	for i := range r.points {
		p := &r.points[i]
		var added interface {
			Attributes() pcommon.Map
			SetStartTimestamp(pcommon.Timestamp)
			SetTimestamp(pcommon.Timestamp)
		}
		switch m := q.metric(p.metric); p.metric.kind {
		case gauge:
			added = addNumber(m.Gauge().DataPoints(), p)
		case upDown, counter:
			added = addNumber(m.Sum().DataPoints(), p)
		case histogram:
			added = addBuckets(m.ExponentialHistogram().DataPoints(), p, r.exemplarsOf(p))
		}
		added.SetStartTimestamp(pcommon.NewTimestampFromTime(p.start))
		added.SetTimestamp(pcommon.NewTimestampFromTime(r.time))
		q.attributes = r.attributesOf(p, q.attributes)
		otlp.Put(added.Attributes(), q.attributes...)
	}
}

// metric returns the resource's entry for a metric, which it makes at the first call.
func (q *request) metric(def *metric) pmetric.Metric {
	m, ok := q.index[def]
	if ok {
		return m
	}
	m = q.metrics.AppendEmpty()
	q.index[def] = m
	m.SetName(def.name)
	m.SetUnit(def.unit)
	m.SetDescription(def.help)
	temporality := pmetric.AggregationTemporalityCumulative
	if q.stream.temporalityOf(def) == metricdata.DeltaTemporality {
		temporality = pmetric.AggregationTemporalityDelta
	}
	switch def.kind {
	case gauge:
		m.SetEmptyGauge()
	case upDown, counter:
		m.SetEmptySum().SetAggregationTemporality(temporality)
		m.Sum().SetIsMonotonic(def.kind == counter)
	case histogram:
		m.SetEmptyExponentialHistogram().SetAggregationTemporality(temporality)
	}
	return m
}

func addNumber(list pmetric.NumberDataPointSlice, p *dataPoint) pmetric.NumberDataPoint {
	number := list.AppendEmpty()
	number.SetDoubleValue(p.value)
	if p.ended {
		// Else Prometheus would answer with the last value for five more minutes.
		number.SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
		number.SetDoubleValue(0) // some receivers refuse a point without a number, flag or no flag
	}
	return number
}

func addBuckets(list pmetric.ExponentialHistogramDataPointSlice, p *dataPoint, exemplars []exemplar) pmetric.ExponentialHistogramDataPoint {
	h := list.AppendEmpty()
	h.SetCount(p.count)
	h.SetSum(p.value)
	h.SetScale(instrument.Scale)
	h.SetZeroThreshold(instrument.ZeroThreshold)
	h.SetZeroCount(p.zeros)
	h.Positive().SetOffset(p.offset)
	h.Positive().BucketCounts().FromRaw(p.counts)
	for _, e := range exemplars {
		added := h.Exemplars().AppendEmpty()
		added.SetTimestamp(pcommon.NewTimestampFromTime(e.time))
		added.SetDoubleValue(e.seconds)
		added.SetTraceID(pcommon.TraceID(e.span.TraceID()))
		added.SetSpanID(pcommon.SpanID(e.span.SpanID()))
	}
	return h
}

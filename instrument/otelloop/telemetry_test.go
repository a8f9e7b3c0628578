package otelloop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/loopscope/loopscope/instrument"
)

type spanRecorder struct {
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func newRecorder() spanRecorder {
	spans := tracetest.NewSpanRecorder()
	return spanRecorder{spans, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
}

// under returns the spans with a name and a parent.
func (r spanRecorder) under(parent trace.SpanContext, name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(r.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name || s.Parent().SpanID() != parent.SpanID() })
}

func inRequest(n byte, flags trace.TraceFlags) (context.Context, trace.SpanContext) {
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{n}, SpanID: trace.SpanID{n}, TraceFlags: flags})
	return trace.ContextWithSpanContext(context.Background(), span), span
}

func at(ms int) time.Time { return epoch.Add(time.Duration(ms) * time.Millisecond) }

func between(from, to int) instrument.Interval {
	return instrument.Interval{Start: at(from), End: at(to)}
}

func interval(s sdktrace.ReadOnlySpan) instrument.Interval {
	return instrument.Interval{Start: s.StartTime(), End: s.EndTime()}
}

func TestIterationAndJobSpans(t *testing.T) {
	spans, source := newRecorder(), new(source)
	telemetry := Start(source, Options{TracerProvider: spans.provider, Trace: instrument.TraceOptions{SlowCallback: 5 * time.Millisecond}})
	ctx, parent := inRequest(1, trace.FlagsSampled)
	source.tracer.Offer(instrument.Trace{Loop: new(identity(1)), Iteration: &instrument.IterationTrace{
		Interval: between(0, 30), Slow: true,
		Phases: []instrument.PhaseTrace{
			{Interval: between(0, 20), Phase: instrument.Timers, Callbacks: []instrument.CallbackTrace{{Interval: between(1, 19)}}},
			{Interval: between(20, 30), Phase: instrument.Check, Callbacks: []instrument.CallbackTrace{{Interval: between(21, 22), Context: ctx}}},
		},
	}})
	source.tracer.Offer(instrument.Trace{Loop: new(identity(1)), Job: &instrument.JobTrace{
		Context: ctx, Kind: instrument.JobFS, Queued: at(0), Started: at(7), Finished: at(9), Delivered: at(10), Err: errors.New("no such file"),
	}})
	telemetry.Close()

	iteration := only(t, spans.under(trace.SpanContext{}, "eventloop.iteration")).SpanContext()
	timers := only(t, spans.under(iteration, "eventloop.phase timers")).SpanContext()
	check := only(t, spans.under(iteration, "eventloop.phase check")).SpanContext()
	equal(t, "slow callback", interval(only(t, spans.under(timers, "eventloop.callback"))), between(1, 19))
	equal(t, "quick callbacks under their phase", len(spans.under(check, "eventloop.callback")), 0)
	equal(t, "link", only(t, only(t, spans.under(parent, "eventloop.callback")).Links()).SpanContext.SpanID(), check.SpanID())

	job := only(t, spans.under(parent, "eventloop.job"))
	equal(t, "job", interval(job), between(0, 10))
	equal(t, "status", job.Status().Code, codes.Error)
	equal(t, "queued", interval(only(t, spans.under(job.SpanContext(), "eventloop.job.queued"))), between(0, 7))
	equal(t, "running", interval(only(t, spans.under(job.SpanContext(), "eventloop.job.running"))), between(7, 9))
}

func TestStallJoinsItsRequestsTrace(t *testing.T) {
	spans, source := newRecorder(), new(source)
	telemetry := Start(source, Options{TracerProvider: spans.provider})
	kept, lost := stall(1, instrument.Ended, 200), stall(2, instrument.Ended, 200)
	var sampled, unsampled trace.SpanContext
	kept.Context, sampled = inRequest(1, trace.FlagsSampled)
	lost.Context, unsampled = inRequest(2, 0)
	source.Publish(kept)
	source.Publish(lost)
	telemetry.Close()

	only(t, spans.under(sampled, "eventloop.stall"))
	alone := only(t, spans.under(trace.SpanContext{}, "eventloop.stall"))
	equal(t, "link to the request that was not sampled", only(t, alone.Links()).SpanContext.TraceID(), unsampled.TraceID())
}

func TestProducer(t *testing.T) {
	source := new(source).set(snapshot(1, time.Second), snapshot(2))
	telemetry := Start(source, Options{Temporality: sdkmetric.DeltaTemporalitySelector})
	defer telemetry.Close()
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(telemetry))
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	collect := func() map[string]metricdata.Aggregation {
		var data metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &data))
		byName := map[string]metricdata.Aggregation{}
		for _, m := range only(t, data.ScopeMetrics).Metrics {
			byName[m.Name] = m.Data
		}
		return byName
	}

	first := collect()
	equal(t, "loops", len(first["eventloop.utilization"].(metricdata.Gauge[float64]).DataPoints), 2)
	equal(t, "the program's own CPU time", first["process.cpu.time"], nil)
	source.set(snapshot(1, time.Second, 2*time.Second))
	second := collect()
	equal(t, "new iterations", only(t, second["eventloop.iterations"].(metricdata.Sum[float64]).DataPoints).Value, 1)
	stretches := only(t, second["eventloop.busy.duration"].(metricdata.ExponentialHistogram[float64]).DataPoints)
	equal(t, "new stretches", stretches.Count, 1)
	equal(t, "their length", stretches.Sum, 2)
}

package otelloop_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/loopscope/loopscope/instrument/otelloop"
	"github.com/loopscope/loopscope/loop"
)

// A real loop serves two requests. The one that stalls it finds the stall in its own trace.
func TestEmbeddedLoop(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Error(err)
		}
	}
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	telemetry := otelloop.Start(loop.All(), otelloop.Options{TracerProvider: tracers})
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(telemetry))
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	l, err := loop.New(loop.Config{})
	check(err)
	quickContext, quick := tracers.Tracer("test").Start(context.Background(), "quick")
	slowContext, slow := tracers.Tracer("test").Start(context.Background(), "slow")
	const held = 400 * time.Millisecond
	first, err := l.After(20*time.Millisecond, func() {})
	check(err)
	first.SetContext(quickContext)
	second, err := l.After(60*time.Millisecond, func() {
		time.Sleep(held)
		_, err := l.Work(slowContext, func() error { time.Sleep(20 * time.Millisecond); return nil }, check)
		check(err)
	})
	check(err)
	second.SetContext(slowContext)
	check(l.Run(t.Context()))
	check(l.Close())
	telemetry.Close()

	longest := map[string]time.Duration{}
	for _, span := range spans.Ended() {
		name := span.Name()
		switch span.SpanContext().TraceID() {
		case quick.SpanContext().TraceID():
			name = "quick: " + name
		case slow.SpanContext().TraceID():
			name = "slow: " + name
		}
		longest[name] = max(longest[name], span.EndTime().Sub(span.StartTime()))
	}
	for name, least := range map[string]time.Duration{
		"quick: eventloop.callback": 0, "slow: eventloop.callback": held, "slow: eventloop.stall": held,
		"slow: eventloop.job.queued": 0, "slow: eventloop.job.running": 20 * time.Millisecond,
		"eventloop.iteration": held, "eventloop.phase timers": held, "eventloop.callback": held,
	} {
		if got, ok := longest[name]; !ok || got < least {
			t.Errorf("%s lasts %v, want at least %v; the spans are %q", name, got, least, slices.Sorted(maps.Keys(longest)))
		}
	}

	var data metricdata.ResourceMetrics
	check(reader.Collect(t.Context(), &data))
	metrics := data.ScopeMetrics[0].Metrics
	stretches := metrics[slices.IndexFunc(metrics, func(m metricdata.Metrics) bool { return m.Name == "eventloop.busy.duration" })]
	if dataPoint := stretches.Data.(metricdata.ExponentialHistogram[float64]).DataPoints[0]; dataPoint.Sum < held.Seconds() || len(dataPoint.Exemplars) == 0 {
		t.Errorf("the closed loop's busy stretches are %+v", dataPoint)
	}
}

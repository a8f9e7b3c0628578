package otelloop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel/log"
	nooplog "go.opentelemetry.io/otel/log/noop"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	nooptrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// Exporter sends a source's telemetry over OTLP, each process as a resource of its own.
type Exporter struct {
	telemetry *Telemetry
	resources *resources
	// Each of these is nil if its signal is not exported.
	spans *spanQueue
	logs  *logQueue
	// senders has one for each signal that is exported.
	senders map[*otlp.Client]sender
}

// sender exports one signal in the background.
type sender interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
}

// Export starts exporting as the OTEL_* variables say. A signal is exported only if an endpoint
// or an exporter is set for it; with none, the source is left alone until [Exporter.Handler] is
// asked. Export goes on until [Exporter.Shutdown], whatever becomes of the context.
func Export(_ context.Context, source instrument.Source) (*Exporter, error) {
	config, err := otlp.FromEnvironment()
	if err != nil {
		return nil, fmt.Errorf("configure OTLP export: %w", err)
	}
	t := newTelemetry(source)
	t.health.ownProcess = true
	e := &Exporter{telemetry: t, senders: map[*otlp.Client]sender{}}
	if cmp.Or(config.Spans, config.Logs, config.Metrics) == nil {
		return e, nil
	}

	e.resources = newResources()
	var tracing *instrument.TraceOptions
	if config.Spans != nil {
		quota := newQuota(config.Spans, config.SpanQueue, t.health, droppedSpans)
		e.spans = &spanQueue{sdktrace.NewBatchSpanProcessor(quota, sdktrace.WithMaxQueueSize(config.SpanQueue)), quota}
		e.senders[config.Spans], tracing = e.spans, &instrument.TraceOptions{}
	}
	if config.Logs != nil {
		quota := newQuota(config.Logs, config.LogQueue, t.health, droppedLogs)
		e.logs = &logQueue{sdklog.NewBatchProcessor(quota, sdklog.WithMaxQueueSize(config.LogQueue)), quota}
		e.senders[config.Logs] = e.logs
	}
	if config.Metrics != nil {
		t.stream = newStream(config.Temporality, t.health)
	}
	t.follow(providers{e.tracer, e.logger}, tracing)
	if config.Metrics != nil {
		e.senders[config.Metrics] = startPusher(t, e.resources, &config)
	}
	return e, nil
}

// Handler serves the metrics to Prometheus. See [Telemetry.Handler].
func (e *Exporter) Handler() http.Handler { return e.telemetry.Handler() }

// Flush exports the metrics now, and the spans and log events that are queued.
func (e *Exporter) Flush(ctx context.Context) error { return e.eachSignal(ctx, sender.ForceFlush) }

// Shutdown sends what is left and stops. Close the source first, so that its last notices count.
// It returns when ctx ends, at the latest, and must be called only once.
func (e *Exporter) Shutdown(ctx context.Context) error {
	e.telemetry.Close()
	for client := range e.senders {
		client.Hurry()
	}
	return e.eachSignal(ctx, sender.Shutdown)
}

// eachSignal acts on the exported signals side by side, so that one that hangs costs the others nothing.
func (e *Exporter) eachSignal(ctx context.Context, act func(sender, context.Context) error) (err error) {
	results := make(chan error)
	for _, s := range e.senders {
		go func() { results <- act(s, ctx) }()
	}
	for range e.senders {
		err = errors.Join(err, <-results)
	}
	return err
}

// A provider has one resource, so each fault gets providers of its own. They hold nothing but
// settings, and all feed the same queues.

func (e *Exporter) tracer(id *instrument.Identity) trace.Tracer {
	if e.spans == nil {
		return nooptrace.Tracer{}
	}
	return newTracer(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(e.spans), sdktrace.WithResource(e.resources.overriding(id))))
}

func (e *Exporter) logger(id *instrument.Identity) log.Logger {
	if e.logs == nil {
		return nooplog.Logger{}
	}
	return newLogger(sdklog.NewLoggerProvider(sdklog.WithProcessor(e.logs), sdklog.WithResource(e.resources.overriding(id))))
}

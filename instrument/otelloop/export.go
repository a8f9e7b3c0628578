package otelloop

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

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
	spans   *spanQueue
	logs    *logQueue
	metrics *otlp.MetricClient

	stopPushing func(context.Context)
}

// Export starts exporting as the OTEL_* variables say. A signal is exported only if an endpoint
// or an exporter is set for it; with none, the source is left alone until [Exporter.Handler] is
// asked. Export goes on until [Exporter.Shutdown], whatever becomes of ctx.
func Export(ctx context.Context, source instrument.Source) (*Exporter, error) {
	clients, err := otlp.FromEnvironment(ctx)
	if err != nil {
		return nil, fmt.Errorf("configure OTLP export: %w", err)
	}
	t := &Telemetry{source: source, health: newHealth()}
	t.health.ownProcess = true
	e := &Exporter{telemetry: t, metrics: clients.Metrics}
	if clients.Spans == nil && clients.Logs == nil && clients.Metrics == nil {
		return e, nil
	}

	e.resources = newResources()
	var tracing *instrument.TraceOptions
	if clients.Spans != nil {
		e.spans, tracing = newSpanQueue(clients.Spans, clients.SpanQueue, t.health), &instrument.TraceOptions{}
	}
	if clients.Logs != nil {
		e.logs = newLogQueue(clients.Logs, clients.LogQueue, t.health)
	}
	if e.metrics != nil {
		t.stream = newStream(e.metrics.Temporality, t.health)
	}
	t.follow(e, tracing)
	if e.metrics != nil {
		e.stopPushing = e.startPushing()
	}
	return e, nil
}

// Handler serves the metrics to Prometheus. See [Telemetry.Handler].
func (e *Exporter) Handler() http.Handler { return e.telemetry.Handler() }

// Flush exports the metrics now, and the spans and log events that are queued.
func (e *Exporter) Flush(ctx context.Context) error {
	return e.eachSignal(ctx, (*spanQueue).ForceFlush, (*logQueue).ForceFlush, (*Exporter).push)
}

// Shutdown sends what is left and stops. Close the source first, so that its last notices count.
// It returns when ctx ends, at the latest, and must be called only once.
func (e *Exporter) Shutdown(ctx context.Context) error {
	e.telemetry.Close()
	return e.eachSignal(ctx, (*spanQueue).Shutdown, (*logQueue).Shutdown, func(e *Exporter, ctx context.Context) error {
		e.stopPushing(ctx)
		return errors.Join(e.push(ctx), e.metrics.Shutdown(ctx))
	})
}

// eachSignal acts on the exported signals side by side, so that one that hangs costs the others nothing.
func (e *Exporter) eachSignal(ctx context.Context,
	spans func(*spanQueue, context.Context) error, logs func(*logQueue, context.Context) error, metrics func(*Exporter, context.Context) error,
) error {
	var errs [3]error
	var signals sync.WaitGroup
	if e.spans != nil {
		signals.Go(func() { errs[0] = spans(e.spans, ctx) })
	}
	if e.logs != nil {
		signals.Go(func() { errs[1] = logs(e.logs, ctx) })
	}
	if e.metrics != nil {
		signals.Go(func() { errs[2] = metrics(e, ctx) })
	}
	signals.Wait()
	return errors.Join(errs[:]...)
}

// A provider has one resource, so each fault gets providers of its own. They hold nothing but
// settings, and all feed the same queues.

func (e *Exporter) tracer(id *instrument.Identity) trace.Tracer {
	if e.spans == nil {
		return nooptrace.Tracer{}
	}
	return newTracer(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processSpans{e.spans, e.resources.build(id)})))
}

func (e *Exporter) logger(id *instrument.Identity) log.Logger {
	if e.logs == nil {
		return nooplog.Logger{}
	}
	return newLogger(sdklog.NewLoggerProvider(sdklog.WithProcessor(e.logs), sdklog.WithResource(e.resources.overriding(id))))
}

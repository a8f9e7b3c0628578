package otelloop

import (
	"context"
	"sync/atomic"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// gate stands before one of the SDK's batch processors, which drop in silence when they are full.
// It admits no more than their queue holds, and counts what it refuses and what fails to arrive.
type gate struct {
	room   atomic.Int64
	health *health
	signal otlp.Signal
	kind   string
}

func newGate(size int, health *health, signal otlp.Signal, kind string) *gate {
	g := &gate{health: health, signal: signal, kind: kind}
	g.room.Store(int64(size))
	return g
}

func (g *gate) admit() bool {
	if g.room.Add(-1) >= 0 {
		return true
	}
	g.room.Add(1)
	g.health.drop(g.kind, 1)
	return false
}

// release records the export of n items.
func (g *gate) release(n int, err error) {
	if n == 0 {
		return
	}
	g.room.Add(int64(n))
	g.health.exported(g.signal, err)
	if err != nil {
		g.health.drop(g.kind, n)
	}
}

type spanQueue struct {
	sdktrace.SpanProcessor
	gate *gate
}

func newSpanQueue(exporter sdktrace.SpanExporter, size int, health *health) *spanQueue {
	gate := newGate(size, health, otlp.Traces, droppedSpans)
	return &spanQueue{sdktrace.NewBatchSpanProcessor(gatedSpans{exporter, gate}, sdktrace.WithMaxQueueSize(size)), gate}
}

type gatedSpans struct {
	sdktrace.SpanExporter
	gate *gate
}

// ExportSpans returns no error, since the SDK would log each one.
func (e gatedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.gate.release(len(spans), e.SpanExporter.ExportSpans(ctx, spans))
	return nil
}

// processSpans queues spans as those of one process.
type processSpans struct {
	*spanQueue
	resource *resource.Resource
}

func (p processSpans) OnEnd(span sdktrace.ReadOnlySpan) {
	if span.SpanContext().IsSampled() && p.gate.admit() {
		p.SpanProcessor.OnEnd(processSpan{span, p.resource})
	}
}

type processSpan struct {
	sdktrace.ReadOnlySpan
	resource *resource.Resource
}

func (s processSpan) Resource() *resource.Resource { return s.resource }

type logQueue struct {
	sdklog.Processor
	gate *gate
}

func newLogQueue(exporter sdklog.Exporter, size int, health *health) *logQueue {
	gate := newGate(size, health, otlp.Logs, droppedLogs)
	return &logQueue{sdklog.NewBatchProcessor(gatedLogs{exporter, gate}, sdklog.WithMaxQueueSize(size)), gate}
}

func (q *logQueue) OnEmit(ctx context.Context, record *sdklog.Record) error {
	if !q.gate.admit() {
		return nil
	}
	return q.Processor.OnEmit(ctx, record)
}

type gatedLogs struct {
	sdklog.Exporter
	gate *gate
}

// Export returns no error, since the SDK would log each one.
func (e gatedLogs) Export(ctx context.Context, records []sdklog.Record) error {
	e.gate.release(len(records), e.Exporter.Export(ctx, records))
	return nil
}

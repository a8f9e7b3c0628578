package otelloop

import (
	"context"
	"errors"
	"sync/atomic"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// quota is the exporter behind one of the SDK's batch processors, which drop in silence when they
// are full. It admits no more items than their queue holds, and counts all that do not arrive.
// It returns no error of an export, since the SDK would log each one.
type quota struct {
	*otlp.Client
	room   atomic.Int64
	health *health
	// dropKind is what its losses are counted as.
	dropKind string
}

func newQuota(client *otlp.Client, size int, health *health, dropKind string) *quota {
	q := &quota{Client: client, health: health, dropKind: dropKind}
	q.room.Store(int64(size))
	return q
}

// admit takes room for one item, or counts it as dropped.
func (q *quota) admit() bool {
	left := q.room.Add(-1)
	if left < 0 {
		q.room.Add(1)
		q.health.drop(q.dropKind, 1)
	}
	return left >= 0
}

// release records the export of n items.
func (q *quota) release(n int, err error) {
	q.room.Add(int64(n))
	q.health.exported(q.Signal, err)
	if refusal, ok := errors.AsType[*otlp.Refusal](err); ok {
		q.health.drop(q.dropKind, min(refusal.Items, n))
	} else if err != nil {
		q.health.drop(q.dropKind, n)
	}
}

func (q *quota) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	q.release(len(spans), q.SendSpans(ctx, spans))
	return nil
}

func (q *quota) Export(ctx context.Context, records []sdklog.Record) error {
	if len(records) > 0 {
		q.release(len(records), q.SendLogs(ctx, records))
	}
	return nil
}

func (q *quota) ForceFlush(context.Context) error { return nil }

type spanQueue struct {
	sdktrace.SpanProcessor
	quota *quota
}

func (q *spanQueue) OnEnd(span sdktrace.ReadOnlySpan) {
	if !span.SpanContext().IsSampled() {
		return
	}
	if admitted := q.quota.admit(); admitted {
		q.SpanProcessor.OnEnd(span)
	}
}

type logQueue struct {
	sdklog.Processor
	quota *quota
}

func (q *logQueue) OnEmit(ctx context.Context, record *sdklog.Record) error {
	if admitted := q.quota.admit(); !admitted {
		return nil
	}
	return q.Processor.OnEmit(ctx, record)
}

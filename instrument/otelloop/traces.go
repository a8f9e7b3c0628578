package otelloop

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/loopscope/loopscope/instrument"
)

// recorder makes spans of what one embedded loop has already done.
type recorder struct {
	tracer       trace.Tracer
	thread       []attribute.KeyValue
	slowCallback time.Duration
}

// span records an interval under parent, which may be invalid.
func (r *recorder) span(parent trace.SpanContext, name string, when instrument.Interval, attributes []attribute.KeyValue, links ...trace.Link) trace.SpanContext {
	span := r.start(parent, name, when.Start, attributes, links...)
	span.End(trace.WithTimestamp(when.End))
	return span.SpanContext()
}

func (r *recorder) start(parent trace.SpanContext, name string, start time.Time, attributes []attribute.KeyValue, links ...trace.Link) trace.Span {
	_, span := r.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), name,
		trace.WithTimestamp(start), trace.WithAttributes(attributes...), trace.WithLinks(links...))
	return span
}

func (r *recorder) iteration(it *instrument.IterationTrace) {
	var root trace.SpanContext
	if !it.ContextsOnly {
		root = r.span(root, "eventloop.iteration", it.Interval, slices.Concat(r.thread,
			[]attribute.KeyValue{attribute.Int64("eventloop.iteration.number", int64(it.Number)), attribute.Bool("eventloop.iteration.slow", it.Slow)},
			known(attribute.Int("eventloop.iteration.omitted_callbacks", it.Omitted)),
		))
	}
	for _, phase := range it.Phases {
		var span trace.SpanContext
		if root.IsSampled() {
			span = r.span(root, "eventloop.phase "+phase.Phase.String(), phase.Interval, []attribute.KeyValue{
				keyPhase.String(phase.Phase.String()), attribute.Int64("eventloop.callback.count", int64(phase.Count)),
			})
		}
		for i := range phase.Callbacks {
			r.callback(span, phase.Phase, &phase.Callbacks[i])
		}
	}
}

// callback records a call in its request's trace, if it has one, and under its phase if it was
// slow and the phase has a span. Where there are both, each links to the other's trace.
func (r *recorder) callback(phaseSpan trace.SpanContext, phase instrument.Phase, call *instrument.CallbackTrace) {
	const name = "eventloop.callback"
	attributes := slices.Concat(r.thread, codeAttributes(call.Callback), known(keyPhase.String(phase.String()), text(keyHandle, call.Handle)))
	var links []trace.Link
	if request := parentOf(call.Context); request.IsValid() {
		links = append(links, trace.Link{SpanContext: r.span(request, name, call.Interval, attributes, trace.Link{SpanContext: phaseSpan})})
	}
	if phaseSpan.IsValid() && call.End.Sub(call.Start) >= r.slowCallback {
		r.span(phaseSpan, name, call.Interval, attributes, links...)
	}
}

func (r *recorder) job(job *instrument.JobTrace) {
	request := parentOf(job.Context)
	if !request.IsValid() {
		return
	}
	span := r.start(request, "eventloop.job", job.Queued,
		slices.Concat(r.thread, known(keyJobKind.String(string(job.Kind)), text("eventloop.job.name", job.Name))))
	if job.Err != nil {
		span.SetAttributes(semconv.ErrorType(job.Err))
		span.SetStatus(codes.Error, instrument.Printable(job.Err.Error()))
	}
	r.span(span.SpanContext(), "eventloop.job.queued", instrument.Interval{Start: job.Queued, End: job.Started}, nil)
	if job.Finished.After(job.Started) {
		r.span(span.SpanContext(), "eventloop.job.running", instrument.Interval{Start: job.Started, End: job.Finished}, nil)
	}
	span.End(trace.WithTimestamp(job.Delivered))
}

package otelloop

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"

	"github.com/loopscope/loopscope/instrument"
)

// providers gives the tracer and the logger that speak for a loop's process.
type providers struct {
	tracer func(*instrument.Identity) trace.Tracer
	logger func(*instrument.Identity) log.Logger
}

// faults turns events into spans and log events. It is not safe for concurrent use.
type faults struct {
	providers providers
	exemplars *exemplarCache
	// open holds the faults under way. A loop has at most one of each type.
	open map[faultKey]*fault
}

type faultKey struct {
	loop string
	kind instrument.EventType
}

// fault has its span from the first report on, so that the log events can name it.
type fault struct {
	span   trace.Span
	logger log.Logger
	latest *instrument.Event
}

// maxOpen bounds the faults under way, should the notices of their ends be dropped.
const maxOpen = 4 * maxLoops

// report logs an event, and starts or ends its fault's span.
func (f *faults) report(e *instrument.Event) {
	key := faultKey{e.Loop, e.Type}
	current := f.open[key]
	if current != nil && current.latest.ID == e.ID {
		delete(f.open, key)
		if current.outdatedBy(e) {
			current.span = f.start(e) // the old one never ends, and so is never sent
		}
	} else {
		if current != nil && e.State == instrument.Ongoing {
			delete(f.open, key)
			f.end(current) // its last report was dropped
		}
		current = &fault{span: f.start(e), logger: f.providers.logger(&e.Identity)}
	}
	current.latest = e
	current.log()
	if e.State == instrument.Ongoing && len(f.open) < maxOpen {
		f.open[key] = current
		return
	}
	f.end(current)
}

// outdatedBy reports whether an event gives the fault another start, or a parent. A span can take neither.
func (f *fault) outdatedBy(e *instrument.Event) bool {
	moved := f.latest.Start.Sub(e.Start).Abs() > time.Millisecond
	adopted := !parentOf(f.latest.Context).IsValid() && parentOf(e.Context).IsValid()
	return moved || adopted
}

// start begins a fault's span, in the trace of the request that caused it if that trace is kept.
func (f *faults) start(e *instrument.Event) trace.Span {
	ctx, options := context.Background(), []trace.SpanStartOption{trace.WithTimestamp(e.Start)}
	if parent := parentOf(e.Context); parent.IsSampled() {
		ctx = trace.ContextWithSpanContext(ctx, parent)
	} else if parent.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: parent}))
	}
	_, span := f.providers.tracer(&e.Identity).Start(ctx, eventName(e), options...)
	return span
}

func (f *faults) end(fault *fault) {
	e := fault.latest
	end := e.Start.Add(e.Duration())
	fault.span.SetAttributes(eventAttributes(e)...)
	fault.span.End(trace.WithTimestamp(end))
	if span := fault.span.SpanContext(); e.Type == instrument.Stall && span.IsSampled() {
		held, _ := f.exemplars.Peek(e.Loop)
		held = held[max(len(held)+1-exemplarsPerLoop, 0):]
		f.exemplars.Add(e.Loop, slices.Concat(held, []exemplar{{end, e.Duration().Seconds(), span}}))
	}
}

// abandon sends the spans of a loop's faults that were still under way when it was last seen.
func (f *faults) abandon(last *instrument.Snapshot) {
	for _, kind := range instrument.Kinds {
		key := faultKey{last.Loop, kind.Type}
		fault, lasts := f.open[key], kind.Lasts(last)
		if fault == nil || (kind.OfProcess && lasts) {
			continue
		}
		delete(f.open, key)
		e, length := *fault.latest, time.Duration(0)
		if kind.Type == instrument.Stall {
			length = last.Open // which is exact, also once the loop has exited
		} else if lasts {
			length = last.Time.Sub(e.Start)
		}
		if length > e.Duration() {
			e.DurationMS = instrument.Ms(length)
			e.Seal(last.Time)
			fault.latest = &e
		}
		f.end(fault)
	}
}

// close sends the spans of all faults under way.
func (f *faults) close(source instrument.Source) {
	if len(f.open) == 0 {
		return
	}
	for _, s := range source.Loops() {
		f.abandon(s)
	}
	for _, fault := range f.open {
		f.end(fault)
	}
	clear(f.open)
}

func (f *fault) log() {
	var record log.Record
	record.SetEventName(eventName(f.latest))
	record.SetTimestamp(f.latest.Time)
	record.SetSeverity(log.SeverityWarn)
	record.SetSeverityText("WARN")
	record.SetBody(attribute.StringValue(f.latest.Summary))
	record.AddAttributes(eventAttributes(f.latest)...)
	f.logger.Emit(trace.ContextWithSpan(context.Background(), f.span), record)
}

func eventName(e *instrument.Event) string { return "eventloop." + string(e.Type) }

// parentOf returns the span in a context that may be nil. Nothing else of the context is used,
// since the request that it belongs to may be long over.
func parentOf(ctx context.Context) trace.SpanContext {
	if ctx == nil {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(ctx)
}

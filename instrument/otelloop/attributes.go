package otelloop

import (
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/loopscope/loopscope/instrument"
)

// The attributes that several signals share.
const (
	keyLoop    attribute.Key = "eventloop.id"
	keyCause   attribute.Key = "eventloop.cause"
	keySyscall attribute.Key = "eventloop.syscall"
	keyPhase   attribute.Key = "eventloop.phase"
	keyHandle  attribute.Key = "eventloop.handle.kind"
	keyJobKind attribute.Key = "eventloop.job.kind"
)

// text makes an attribute of a name that a watched program chose. Such a name can be any bytes,
// and receivers refuse a whole request for one string that is not UTF-8.
func text(key attribute.Key, value string) attribute.KeyValue {
	return key.String(strings.ToValidUTF8(value, "\uFFFD"))
}

// known removes the attributes that have their zero value, which stands for "not measured".
func known(attributes ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attributes, func(a attribute.KeyValue) bool {
		switch a.Value.Type() {
		case attribute.STRING:
			return a.Value.AsString() == ""
		case attribute.INT64:
			return a.Value.AsInt64() == 0
		case attribute.FLOAT64:
			return a.Value.AsFloat64() == 0
		case attribute.BOOL:
			return !a.Value.AsBool()
		}
		return false
	})
}

// loopAttributes tell a loop's metrics from those of the other loops in its process.
func loopAttributes(id *instrument.Identity) []attribute.KeyValue {
	return known(keyLoop.String(id.Loop), text(semconv.ThreadNameKey, id.Thread))
}

// threadAttributes name a loop on a span or a log event.
func threadAttributes(id *instrument.Identity) []attribute.KeyValue {
	return append(loopAttributes(id), known(semconv.ThreadID(id.TID))...)
}

func codeAttributes(frame instrument.Frame) []attribute.KeyValue {
	return known(
		text(semconv.CodeFunctionNameKey, frame.Function),
		text(semconv.CodeFilePathKey, frame.File),
		semconv.CodeLineNumber(frame.Line),
	)
}

// eventAttributes say all that is known of a fault, on its span and on its log events.
func eventAttributes(e *instrument.Event) []attribute.KeyValue {
	attributes := slices.Concat(threadAttributes(&e.Identity), known(
		attribute.String("eventloop.fault.id", e.ID),
		attribute.String("eventloop.fault.state", string(e.State)),
		attribute.String("eventloop.fault.fingerprint", e.Fingerprint),
		text("eventloop.fault.summary", e.Summary),
		attribute.Float64("eventloop.fault.duration", e.Duration().Seconds()),
		attribute.Bool("eventloop.fault.began_before_attach", e.BeganBeforeAttach),
		attribute.Int("eventloop.fault.count", e.Count),
		attribute.Float64("eventloop.fault.total_duration", instrument.FromMs(e.TotalMS).Seconds()),
		keyCause.String(string(e.Cause)),
		keyPhase.String(e.Phase.String()),
		text(keySyscall, e.Syscall),
		text("eventloop.target", e.Target),
		text("eventloop.doing", e.Doing),
		text("eventloop.command", e.Command),
		text("eventloop.library", instrument.Library(e.Stack)),
		attribute.Bool("eventloop.many_callbacks", e.ManyCallbacks),
		attribute.Bool("eventloop.overload", e.Overload),
		text(keyHandle, e.Handle),
		text("eventloop.callback.name", e.Callback),
		text(semconv.CodeStacktraceKey, stacktrace(e)),
		attribute.Float64("eventloop.spin.rate", e.TurnsPerSecond),
		attribute.Int("eventloop.pool.threads", e.Threads),
		attribute.Int("eventloop.pool.max_queued", e.MaxQueued),
		attribute.Float64("eventloop.pool.max_wait", instrument.FromMs(e.MaxWaitMS).Seconds()),
		attribute.String("eventloop.pool.held_by", string(e.HeldBy)),
		text("eventloop.job.name", e.Work),
	))
	for cause, ms := range e.Breakdown {
		attributes = append(attributes, attribute.Float64("eventloop.breakdown."+string(cause), instrument.FromMs(ms).Seconds()))
	}
	if culprit := e.Culprit(); culprit != nil {
		attributes = append(attributes, codeAttributes(*culprit)...)
	}
	return attributes
}

// maxStacktrace keeps a whole batch of spans under the 4 MiB that a gRPC receiver takes.
const maxStacktrace = 4096

// stacktrace writes one frame a line, innermost first, and ends in "..." if frames are left out.
func stacktrace(e *instrument.Event) string {
	var lines []string
	size, cut := 0, e.StackCut
	for _, frame := range e.Stack {
		line := frame.Function
		if frame.Line > 0 {
			line += fmt.Sprintf(" (%s:%d)", frame.File, frame.Line)
		} else if frame.File != "" {
			line += " (" + frame.File + ")"
		}
		line = instrument.Printable(line)
		size += len(line) + 1
		if size > maxStacktrace {
			cut = true
			break
		}
		lines = append(lines, line)
	}
	if cut {
		lines = append(lines, "...")
	}
	return strings.Join(lines, "\n")
}

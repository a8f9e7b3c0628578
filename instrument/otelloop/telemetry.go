package otelloop

import (
	"cmp"
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/loopscope/loopscope/instrument"
)

// noticeBuffer holds the ends of all loops at once, as when watching stops.
const noticeBuffer = 2 * maxLoops

// Options configures [Start]. The zero value uses the global providers.
type Options struct {
	// TracerProvider takes the spans, and LoggerProvider the log events.
	TracerProvider trace.TracerProvider
	LoggerProvider log.LoggerProvider
	// Temporality should be the Temporality method of the metric exporter; nil means cumulative.
	Temporality sdkmetric.TemporalitySelector
	// Trace says which iterations and callbacks of an embedded loop get spans.
	Trace instrument.TraceOptions
}

// Telemetry reports a source until it is closed. It is safe for concurrent use.
type Telemetry struct {
	source    instrument.Source
	health    *health
	exemplars *exemplarCache
	memory    memory
	// stream is nil if metrics are only scraped. exporting is held during its exports.
	stream    *stream
	exporting sync.Mutex
	// stop ends follow, if that was called.
	stop func()
}

// Start reports the loops of this process through the program's own providers.
func Start(source instrument.Source, options Options) *Telemetry {
	tracer := newTracer(cmp.Or(options.TracerProvider, otel.GetTracerProvider()))
	logger := newLogger(cmp.Or(options.LoggerProvider, otel.GetLoggerProvider()))
	if options.Temporality == nil {
		options.Temporality = sdkmetric.DefaultTemporalitySelector
	}
	t := newTelemetry(source)
	t.stream = newStream(options.Temporality, t.health)
	t.follow(providers{
		tracer: func(*instrument.Identity) trace.Tracer { return tracer },
		logger: func(*instrument.Identity) log.Logger { return logger },
	}, &options.Trace)
	return t
}

func newTelemetry(source instrument.Source) *Telemetry {
	exemplars, _ := lru.New[string, []exemplar](loopsWithExemplars) // the size is positive
	return &Telemetry{source: source, health: newHealth(), exemplars: exemplars, memory: memory{byLoop: map[string]*remembered{}}, stop: func() {}}
}

// Close hands the providers what is left, the spans of faults still under way included. Call it
// before they are shut down. Metrics can still be read afterwards.
func (t *Telemetry) Close() { t.stop() }

// follow starts reading the source's notices, and its traces unless tracing is nil.
func (t *Telemetry) follow(providers providers, tracing *instrument.TraceOptions) {
	notices := t.source.Subscribe(noticeBuffer)
	faults := &faults{providers: providers, exemplars: t.exemplars, open: map[faultKey]*fault{}}
	var readers sync.WaitGroup
	readers.Go(func() {
		defer faults.close(t.source)
		for notice := range notices.C {
			if notice.Event != nil {
				faults.report(notice.Event)
				continue
			}
			faults.abandon(notice.Ended)
			if t.stream != nil && !notice.Ended.Quiet {
				t.stream.end(notice.Ended)
			}
		}
	})

	stopTracing, stopped := func() {}, make(chan struct{})
	if source, ok := t.source.(instrument.TraceSource); ok && tracing != nil {
		if tracing.Wanted == nil {
			tracing.Wanted = func(ctx context.Context) bool { return parentOf(ctx).IsSampled() }
		}
		t.health.tracer = instrument.NewTracer(*tracing)
		stopTracing = source.Trace(t.health.tracer)
		readers.Go(func() { record(t.health.tracer, providers, stopped) })
	}
	t.stop = sync.OnceFunc(func() {
		notices.Close()
		stopTracing()
		close(stopped)
		readers.Wait()
	})
}

// record makes spans of a tracer's traces until stopped is closed and none is left.
func record(tracer *instrument.Tracer, providers providers, stopped <-chan struct{}) {
	var spans trace.Tracer // embedded loops are all of one process
	for {
		var next instrument.Trace
		select {
		case next = <-tracer.C:
		case <-stopped:
			if len(tracer.C) == 0 {
				return
			}
			continue
		}
		if spans == nil {
			spans = providers.tracer(next.Loop)
		}
		r := recorder{spans, threadAttributes(next.Loop), tracer.Options.SlowCallback}
		if next.Job != nil {
			r.job(next.Job)
		} else {
			r.iteration(next.Iteration)
		}
	}
}

func newTracer(provider trace.TracerProvider) trace.Tracer {
	return provider.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))
}

func newLogger(provider log.LoggerProvider) log.Logger {
	return provider.Logger(scopeName, log.WithSchemaURL(semconv.SchemaURL))
}

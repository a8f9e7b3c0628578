package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop"
)

const fleetSize = 1000

// fleet times one export of many Node processes, each with every phase and a pool.
func fleet(endpoint string) {
	source := newFixedSource(fleetSize)
	zipped := export(endpoint, source, "OTEL_EXPORTER_OTLP_COMPRESSION=gzip")
	delta := export(endpoint, source, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta")
	plain := export(endpoint, source)
	page := otelloop.Start(source, otelloop.Options{}).Handler()

	whole, sending := sdkExport(context.Background(), source)

	series := measure.Interleave(*rounds, plain, whole, sending, delta, zipped,
		scrape(page, "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"), scrape(page, "text/plain"))
	measure.AtMost(fmt.Sprintf("one export of %d loops, ms of CPU", fleetSize), measure.Median(series[0]), 100)
	measure.AtLeast("the same job through the SDK's exporter, over ours", measure.Ratio(series[1], series[0]), 2)
	measure.Show("its sending alone, over our whole job", measure.Ratio(series[2], series[0]))
	for i, what := range []string{"with deltas", "with gzip", "one scrape as protobuf", "one scrape as text"} {
		measure.Show(what+", ms of CPU", measure.Median(series[3+i]))
	}
}

func export(endpoint string, source instrument.Source, variables ...string) func() float64 {
	configure(endpoint, append(variables, "OTEL_METRIC_EXPORT_INTERVAL=3600000")...)
	exporter := measure.Must(otelloop.Export(context.Background(), source))
	return timed(func() { measure.Check(exporter.Flush(context.Background())) })
}

// sdkExport is the peer: the SDK's exporter, which takes one resource at a time. It is timed with
// the reading of the snapshots, as ours is, and without.
func sdkExport(ctx context.Context, source *fixedSource) (whole, sending func() float64) {
	exporter := measure.Must(otlpmetrichttp.New(ctx))
	producers, processes := make([]*otelloop.Telemetry, fleetSize), make([]metricdata.ResourceMetrics, fleetSize)
	for i, s := range source.loops {
		producers[i] = otelloop.Start(&fixedSource{loops: []*instrument.Snapshot{s}}, otelloop.Options{})
		producers[i].Close()
		processes[i].Resource = resource.NewSchemaless(attribute.String("service.name", s.Service))
	}
	read := func() {
		for i, producer := range producers {
			processes[i].ScopeMetrics = measure.Must(producer.Produce(ctx))
		}
	}
	send := func() {
		for i := range processes {
			measure.Check(exporter.Export(ctx, &processes[i]))
		}
	}
	read()
	return timed(func() { read(); send() }), timed(send)
}

func scrape(page http.Handler, accept string) func() float64 {
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	request.Header.Set("Accept", accept)
	return timed(func() { page.ServeHTTP(&httptest.ResponseRecorder{}, request) })
}

// timed returns a function that gives the milliseconds of CPU that the whole process takes for work.
// It does the work several times, so that each contender pays for collecting its own garbage.
func timed(work func()) func() float64 {
	const times = 4
	return func() float64 {
		runtime.GC()
		before := measure.CPUTime(os.Getpid())
		for range times {
			work()
		}
		return instrument.Ms(measure.CPUTime(os.Getpid())-before) / times
	}
}

// fixedSource has loops that never change.
type fixedSource struct {
	instrument.Feed
	loops []*instrument.Snapshot
}

func (s *fixedSource) Loops() []*instrument.Snapshot { return s.loops }
func (s *fixedSource) Drops() map[string]uint64      { return nil }

func newFixedSource(size int) *fixedSource {
	random := rand.New(rand.NewPCG(1, 2))
	// Durations spread from 1 µs to 1 s fill 160 buckets, more than most loops do.
	spread := func() (h instrument.Histogram) {
		for range 500 {
			h.Record(time.Duration(math.Pow(10, 3+6*random.Float64())))
		}
		return h
	}
	source, start := new(fixedSource), time.Now().Add(-time.Hour)
	for i := range size {
		s := &instrument.Snapshot{
			Identity: instrument.Identity{
				Loop: instrument.NewID(), PID: 1000 + i, Service: fmt.Sprint("service-", i), ProcessStart: start,
				Runtime: instrument.RuntimeNode, RuntimeVersion: "22.1.0", Executable: "/usr/local/bin/node",
				Container: strings.Repeat(instrument.NewID(), 4), PodUID: instrument.NewID(),
			},
			Time: time.Now(), Since: start, Liveness: instrument.LiveRunning, Busy: time.Minute, Wait: time.Hour, Iterations: random.Uint64N(1e9),
			Stretches: spread(), Poll: instrument.PollStats{Asked: spread(), Lateness: spread()}, PhaseShare: 1,
			Spent:   map[instrument.Cause]time.Duration{instrument.CauseCPU: time.Minute, instrument.CauseIO: time.Second, instrument.CauseLock: time.Second},
			Blocked: map[string]time.Duration{"read": time.Second, "futex": time.Second},
			Pool: &instrument.Pool{Threads: 4, DepthKnown: true, Jobs: map[instrument.JobKind]*instrument.JobStats{
				instrument.JobFS: {Queued: spread(), Running: spread()}, instrument.JobDNS: {Queued: spread(), Running: spread()},
			}},
		}
		for phase := instrument.Timers; phase <= instrument.Closing; phase++ {
			s.Phases[phase] = &instrument.PhaseStats{Durations: spread()}
		}
		source.loops = append(source.loops, s)
	}
	return source
}

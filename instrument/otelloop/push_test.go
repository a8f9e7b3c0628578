package otelloop

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// unavailable is an outage that outlasts any one export.
func unavailable(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "3600")
	w.WriteHeader(http.StatusServiceUnavailable)
}

func TestValues(t *testing.T) {
	main, worker, shared, quiet := snapshot(1, time.Second), snapshot(1), snapshot(2), snapshot(3)
	worker.Loop, worker.Thread = "worker", "worker 1"
	shared.SharedPoller, shared.Pool, quiet.Quiet = true, nil, true
	receiver := otlptest.Start(t)
	_, stop := exportTo(t, receiver, new(source).set(main, shared, quiet, worker))
	stop()

	for _, c := range []struct {
		name, key, label string
		want             float64
	}{
		{"eventloop.liveness", "eventloop.liveness.state", "running", 1},
		{"eventloop.liveness", "eventloop.liveness.state", "stalled", 0},
		{"eventloop.time", "eventloop.state", "wait", 3},
		{"nodejs.eventloop.time", "nodejs.eventloop.state", "active", 1},
		{"eventloop.blocked.time", "eventloop.syscall", "read", 1},
		{"eventloop.stalls", "eventloop.cause", "io", 1},
		{"eventloop.stalls", "eventloop.cause", "gc", 0},
		{"eventloop.phase.duration", "eventloop.phase", "timers", 1},
		{"eventloop.utilization", "service.name", "api1", 0.25},
	} {
		equal(t, c.name+" "+c.label, only(t, receiver.Points(c.name, "eventloop.id", "loop1", c.key, c.label)).Value, c.want)
	}
	// One second of stall in four: the lag is 0.5 s on average during it, so 0.125 s in all.
	lag := only(t, receiver.Points("eventloop.lag", "eventloop.id", "loop1")).Histogram
	if mean := lag.Sum() / float64(lag.Count()); mean < 0.11 || mean > 0.14 {
		t.Errorf("mean lag is %v s", mean)
	}
	equal(t, "pool, once for two loops", only(t, receiver.Points("eventloop.pool.size")).Value, 4)
	equal(t, "worker", only(t, receiver.Points("eventloop.iterations", "thread.name", "worker 1")).Value, 0)
	equal(t, "shared poller's iterations", len(receiver.Points("eventloop.iterations", "service.name", "api2")), 1)
	equal(t, "shared poller's time", len(receiver.Points("eventloop.time", "service.name", "api2")), 0)
	equal(t, "quiet loop", len(receiver.Points("eventloop.iterations", "service.name", "api3")), 0)
}

func TestEndedLoopIsExportedOnce(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	exporter, stop := exportTo(t, receiver, source)
	last := exited(snapshot(1, time.Millisecond))
	source.set(last).End(last)
	awaitEnded(t, exporter.telemetry.stream, 1)

	receiver.Intercept(unavailable)
	if exporter.Flush(t.Context()) == nil {
		t.Error("a failed export reports no error")
	}
	receiver.Intercept(nil)
	must(t, exporter.Flush(t.Context()))
	stop()

	equal(t, "iterations", only(t, receiver.Points("eventloop.iterations")).Value, 1)
	equal(t, "exited", only(t, receiver.Points("eventloop.liveness", "eventloop.liveness.state", "exited")).Value, 1)
	for _, name := range []string{"eventloop.utilization", "eventloop.busy.age", "eventloop.pool.queue.depth"} {
		equal(t, name+" is marked as ended", only(t, receiver.Points(name)).NoValue, true)
	}
	equal(t, "failures", receiver.Points("loopscope.export.failures", "loopscope.export.signal", "metrics")[0].Value, 1)
}

// The receiver refuses every request that has one of two processes, of which one has ended.
func TestRefusedRequestHoldsUpNoOther(t *testing.T) {
	var loops []*instrument.Snapshot
	for pid := range 70 { // with their pools, three requests
		loops = append(loops, snapshot(pid+101))
	}
	receiver, source := otlptest.Start(t), new(source).set(loops...)
	var refused atomic.Int64
	receiver.Intercept(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("api100")) || bytes.Contains(body, []byte("api999")) {
			data, _ := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
			refused.Add(int64(data.DataPointCount()))
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		receiver.Keep(w, r)
	})
	exporter, _ := exportTo(t, receiver, source)
	source.set(append(loops, snapshot(999))...).End(exited(snapshot(100)))
	awaitEnded(t, exporter.telemetry.stream, 1)
	if exporter.Flush(t.Context()) == nil {
		t.Error("a refused export reports no error")
	}
	only(t, receiver.Points("eventloop.iterations", "service.name", "api150"))
	equal(t, "failures", only(t, receiver.Points("loopscope.export.failures", "loopscope.export.signal", "metrics")).Value, 2)
	equal(t, "dropped", only(t, receiver.Points("loopscope.dropped", "loopscope.dropped.kind", droppedPoints)).Value, float64(refused.Load()))

	source.set(loops...)
	must(t, exporter.Flush(t.Context())) // the ended loop is not sent again
}

// The receiver takes one request of each export, and never the one with the first process.
func TestExportsThatAreCutShortTakeTurns(t *testing.T) {
	var loops []*instrument.Snapshot
	for pid := range 100 { // with their pools, four requests
		loops = append(loops, snapshot(pid+100))
	}
	receiver := otlptest.Start(t)
	var room atomic.Int64
	receiver.Intercept(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if left := room.Add(-1); left < 0 || bytes.Contains(body, []byte("api100")) {
			unavailable(w, r)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		receiver.Keep(w, r)
	})
	exporter, _ := exportTo(t, receiver, new(source).set(loops...))
	defer receiver.Intercept(nil)
	for range 4 {
		room.Store(1)
		if exporter.Flush(t.Context()) == nil {
			t.Error("a failed export reports no error")
		}
	}
	equal(t, "loops", len(receiver.Points("eventloop.iterations")), len(loops)-subjectsPerRequest/2)
	equal(t, "failures", only(t, receiver.Points("loopscope.export.failures", "loopscope.export.signal", "metrics")).Value, 3)
}

func TestManyEndedLoopsDoNotWaitForTheInterval(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	exportTo(t, receiver, source, "OTEL_METRIC_EXPORT_INTERVAL", "3600000")
	for pid := range earlyExportAt {
		source.End(exited(snapshot(pid + 1)))
	}
	await(t, "their metrics", func() bool { return len(receiver.Points("eventloop.iterations")) == earlyExportAt })
}

func TestLoopsAreBounded(t *testing.T) {
	var loops []*instrument.Snapshot
	for pid := range maxLoops + 5 {
		s := &instrument.Snapshot{Identity: identity(pid + 1), SharedPoller: true, Since: epoch.Add(time.Duration(-pid))}
		loops = append(loops, s)
	}
	receiver := otlptest.Start(t)
	exporter, stop := exportTo(t, receiver, new(source).set(loops...))
	stop()
	equal(t, "loops", len(receiver.Points("eventloop.iterations")), maxLoops)
	equal(t, "the newest", len(receiver.Points("eventloop.iterations", "service.name", "api5")), 0)
	equal(t, "omitted", only(t, receiver.Points("loopscope.loops.omitted")).Value, 5)
	equal(t, "requests", len(receiver.Requests("metrics")), maxLoops/subjectsPerRequest+1)

	stream := exporter.telemetry.stream
	for _, s := range loops {
		stream.end(s)
	}
	equal(t, "ended loops kept", len(stream.ended), maxEnded)
	equal(t, "ended loops dropped", stream.health.dropped[droppedEnded], uint64(len(loops)-maxEnded))
}

// Whichever exports fail, the deltas that arrive add up to the totals and their intervals meet.
func TestDeltasAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	receiver, source := otlptest.Start(t), new(source)
	exporter, stop := exportTo(t, receiver, source, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	var stretches []time.Duration
	for range 40 {
		for range random.IntN(5) {
			stretches = append(stretches, time.Duration(random.Int64N(1<<random.IntN(36))))
		}
		source.set(snapshot(1, stretches...))
		if random.IntN(2) == 0 {
			receiver.Intercept(unavailable)
		}
		_ = exporter.Flush(t.Context())
		receiver.Intercept(nil)
	}
	last := exited(snapshot(1, append(stretches, time.Second)...))
	source.set(last)
	must(t, exporter.Flush(t.Context())) // between the exit and its notice
	source.End(last)
	stop()

	var iterations float64
	for _, p := range receiver.Points("eventloop.iterations") {
		iterations += p.Value
		equal(t, "temporality", p.Metric.Sum().AggregationTemporality(), pmetric.AggregationTemporalityDelta)
	}
	equal(t, "iterations", iterations, float64(last.Iterations))
	for name, want := range map[string]instrument.Histogram{
		"eventloop.busy.duration": last.Stretches, "eventloop.pool.run.duration": last.Stretches, "eventloop.lag": last.Lag(),
	} {
		var got instrument.Histogram
		from := epoch
		if strings.HasPrefix(name, "eventloop.pool.") {
			from = exporter.telemetry.health.start.UTC()
		}
		for _, p := range receiver.Points(name) {
			equal(t, "start", p.Start, from)
			from = p.Time
			got.Counts[0] += p.Histogram.ZeroCount()
			for i, n := range p.Histogram.Positive().BucketCounts().All() {
				got.Counts[int(p.Histogram.Positive().Offset())+i+20<<instrument.Scale+1] += n
			}
		}
		equal(t, name, got.Counts, want.Counts)
	}
}

// A restarted agent counts a pool's jobs from zero, which a receiver learns from the start time.
func TestPoolTotalsStartWhenCountingDid(t *testing.T) {
	embedded := snapshot(2)
	embedded.Runtime = instrument.RuntimeEmbedded
	receiver, began := otlptest.Start(t), time.Now()
	_, stop := exportTo(t, receiver, new(source).set(snapshot(1), embedded))
	stop()
	start := func(service string) time.Time {
		return only(t, receiver.Points("eventloop.pool.run.duration", "service.name", service)).Start
	}
	equal(t, "counted before the watching", start("api1").Before(began), false)
	equal(t, "an embedded pool's start", start("api2"), epoch)
}

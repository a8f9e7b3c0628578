package telemetry

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// observatory is an agent that watches one program, with a Collector and a Prometheus.
type observatory struct {
	*rig.Loopscope
	prometheus
	collector *rig.Process
	receiver  *otlptest.Receiver
}

func observe(t *testing.T, program *rig.Process) *observatory {
	o := &observatory{receiver: otlptest.Start(t), prometheus: startPrometheus(t, "127.0.0.1:9090", "exemplar-storage")}
	o.collector = startCollector(t, o.receiver)
	o.Loopscope = rig.StartLoopscope(t, []string{
		"LOOPSCOPE_METRICS_TOKEN=" + metricsToken, "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318", "OTEL_METRIC_EXPORT_INTERVAL=250",
	}, "agent", "--pid", strconv.Itoa(program.PID()), "--data-dir", t.TempDir())
	o.await(t, "eventloop_iterations_total")
	return o
}

func (o *observatory) awaitEnd(e instrument.Event) instrument.Event {
	return o.AwaitEvent("the end of: "+e.Summary, func(last instrument.Event) bool { return last.ID == e.ID && last.State == instrument.Ended })
}

// finish ends the watching, checks what must hold of all telemetry, and returns the spans by event id.
func (o *observatory) finish(t *testing.T) map[string]otlptest.Span {
	t.Helper()
	noTotalShrank(t, o.prometheus)
	o.Stop()
	o.collector.Stop()

	for _, name := range []string{"eventloop.iterations", "eventloop.lag", "eventloop.pool.run.duration", "process.cpu.time"} {
		starts := map[string]int64{}
		for _, p := range o.receiver.Points(name) {
			series := fmt.Sprint(name, p.Resource["process.pid"], p.Attrs)
			starts[series] = cmp.Or(starts[series], p.Start.UnixNano())
			equal(t, "start of "+series, p.Start.UnixNano(), starts[series])
		}
	}

	spans := map[string]otlptest.Span{}
	for _, kind := range instrument.Kinds {
		name, events := "eventloop."+string(kind.Type), o.Report().Latest(kind.Type)
		equal(t, "spans named "+name, len(o.receiver.Spans(name)), len(events))
		for _, span := range o.receiver.Spans(name) {
			spans[fmt.Sprint(span.Attrs["eventloop.fault.id"])] = span
		}
		for _, e := range events {
			span, ok := spans[e.ID]
			if !ok {
				t.Fatal("no span for:", e.Summary)
			}
			within(t, e.Summary+": start", instrument.Ms(span.StartTimestamp().AsTime().Sub(e.Start)), -1, 1)
			if e.State == instrument.Ended {
				within(t, e.Summary+": end", instrument.Ms(span.EndTimestamp().AsTime().Sub(e.Start))-e.DurationMS, -0.001, 0.001)
			}
		}
		for _, event := range o.receiver.Logs(name) {
			equal(t, event.Body().Str()+": span", event.SpanID(), spans[fmt.Sprint(event.Attrs["eventloop.fault.id"])].SpanID())
		}
	}
	return spans
}

func TestSpinStarvedPoolAndPhasesOfNode(t *testing.T) {
	isolated(t, func() {
		program, _ := startService(t)
		o := observe(t, program)
		o.await(t, `eventloop_pool_run_duration_seconds_count{eventloop_job_kind="fs"} > 0`)

		program.Send("stall 600")
		o.await(t, `eventloop_phase_duration_seconds_count{eventloop_phase="timers"} > ignoring (le) eventloop_phase_duration_seconds_bucket{le="0.25"}`)

		pipe := filepath.Join(t.TempDir(), "pipe")
		must(t, syscall.Mkfifo(pipe, 0o600))
		program.Send("starve " + pipe)
		starved := o.AwaitEvent("a starved pool", func(e instrument.Event) bool { return e.Type == instrument.PoolStarved && e.Target == pipe })
		o.await(t, `eventloop_pool_queue_depth > 20 and eventloop_pool_busy == 4 and eventloop_pool_size == 4`)
		o.await(t, `ALERTS{alertname="ThreadPoolBacklog",service_name="checkout"}`)
		program.Send("feed " + pipe)
		starved = o.awaitEnd(starved)
		o.await(t, `eventloop_pool_queue_depth == 0`)
		for _, state := range []string{"queue", "run"} { // the jobs that waited, and those that they waited for
			o.await(t, fmt.Sprintf(`eventloop_pool_%[1]s_duration_seconds_count > ignoring (le) eventloop_pool_%[1]s_duration_seconds_bucket{le="0.25"}`, state))
		}

		program.Send("spin")
		spin := o.AwaitEvent("a spin", func(e instrument.Event) bool { return e.Type == instrument.Spin })
		o.await(t, `ALERTS{alertname="EventLoopSpinning",service_name="checkout"}`)
		o.await(t, `eventloop_phase_duration_seconds_count{eventloop_phase="check"} > 1000`)
		program.Send("rest")
		spin = o.awaitEnd(spin)

		// Killed while it hangs, it must not leave its last age standing in a receiver.
		program.Send("stall 600000")
		o.await(t, `eventloop_busy_age_seconds > 0.7`)
		program.Signal(syscall.SIGKILL)
		rig.Eventually(t, "the end of the loop's gauges", func() bool {
			return slices.ContainsFunc(o.receiver.Points("eventloop.busy.age"), func(p otlptest.Point) bool { return p.NoValue })
		})
		o.AwaitEvent("the hang's end", func(e instrument.Event) bool {
			return e.Type == instrument.Stall && e.State == instrument.Ended && e.Start.After(spin.Start) && e.DurationMS > 700
		})

		spans := o.finish(t)
		for key, want := range map[string]any{
			"eventloop.pool.threads": int64(4), "eventloop.pool.held_by": "fs", "eventloop.syscall": "openat", "eventloop.target": pipe,
			"eventloop.pool.max_queued": int64(starved.MaxQueued), "eventloop.pool.max_wait": instrument.FromMs(starved.MaxWaitMS).Seconds(),
		} {
			equal(t, key, spans[starved.ID].Attrs[key], want)
		}
		equal(t, "rate", spans[spin.ID].Attrs["eventloop.spin.rate"], any(spin.TurnsPerSecond))
	})
}

func TestEmbeddedLoopsSeenByTheAgent(t *testing.T) {
	isolated(t, func() {
		path := filepath.Join(t.TempDir(), "embedder")
		run(t, "go", "build", "-o", path, "../testdata/embedded")
		program := rig.Start(t, rig.Command(path))
		program.Await("ready")
		o := observe(t, program)
		o.await(t, `count(eventloop_info{service_name="embedder",process_runtime_name="go"}) == 2`)

		program.Send("nap")
		stall := o.AwaitEvent("the nap", func(e instrument.Event) bool { return e.State == instrument.Ended && e.Phase == instrument.Timers })
		o.await(t, `eventloop_phase_duration_seconds_sum{thread_name="first",eventloop_phase="timers"} >= 0.4`)
		program.Send("starve")
		o.await(t, `eventloop_pool_run_duration_seconds_count{eventloop_job_kind="work"} == 5`)
		equal(t, "pools", o.query(t, `count(eventloop_pool_size)`), 1)

		// The loops cannot measure the time for which they were stopped, and the agent can.
		program.Signal(syscall.SIGSTOP)
		o.await(t, `min(eventloop_busy_age_seconds) > 0.5`)
		program.Signal(syscall.SIGCONT)
		o.await(t, `count(eventloop_stalls_total{eventloop_cause="stopped"} > 0) == 2`)

		span := o.finish(t)[stall.ID]
		equal(t, "function", span.Attrs["code.function.name"], any("main.nap"))
		equal(t, "thread", span.Attrs["thread.name"], any("first"))
		equal(t, "runtime", span.Resource["process.runtime.name"], any("go"))
		if len(o.receiver.Spans("eventloop.pool_starved")) == 0 {
			t.Error("the starved pool has no span")
		}
	})
}

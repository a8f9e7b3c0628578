package telemetry

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// stallAndExit has the service stall for half a second and exit, and returns the stall as reported.
func stallAndExit(t *testing.T, l *rig.Loopscope) instrument.Event {
	t.Helper()
	l.Send("stall 500")
	l.Await("done 500")
	l.Send("exit")
	equal(t, "exit status", l.Wait(), 0)
	stalls := l.Report().Latest(instrument.Stall)
	i := slices.IndexFunc(stalls, func(e instrument.Event) bool { return e.DurationMS >= 500 })
	if i < 0 {
		t.Fatalf("no stall of 500 ms in %+v", stalls)
	}
	return stalls[i]
}

// The service lives for a second, far less than any export interval: all that arrives was flushed.
func TestCollector(t *testing.T) {
	for name, environment := range map[string][]string{
		"http":    {"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318"},
		"grpc":    {"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4317", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip"},
		"address": {"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:4317", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_INSECURE=true"},
		"untidy":  {"OTEL_EXPORTER_OTLP_ENDPOINT= http://127.0.0.1:4318/\r", "OTEL_EXPORTER_OTLP_TIMEOUT=9000 "},
		"default": {"OTEL_TRACES_EXPORTER=otlp", "OTEL_METRICS_EXPORTER=otlp", "OTEL_LOGS_EXPORTER=otlp"},
	} {
		t.Run(name, func(t *testing.T) { isolated(t, func() { testCollector(t, environment) }) })
	}
}

func testCollector(t *testing.T, environment []string) {
	receiver := otlptest.Start(t)
	collector := startCollector(t, receiver)
	l, pid := runService(t, environment...)
	stall := stallAndExit(t, l)
	equal(t, "the Collector's exit status", collector.Stop(), 0) // it has then passed everything on

	spans := slices.DeleteFunc(receiver.Spans("eventloop.stall"), func(s otlptest.Span) bool { return s.Attrs["eventloop.fault.id"] != stall.ID })
	if len(spans) != 1 {
		t.Fatalf("the stall has %d spans", len(spans))
	}
	span := spans[0]
	within(t, "start, ms after the report's", instrument.Ms(span.StartTimestamp().AsTime().Sub(stall.Start)), -1, 1)
	within(t, "end, ms after the report's start", instrument.Ms(span.EndTimestamp().AsTime().Sub(stall.Start)), stall.DurationMS, stall.DurationMS+0.001)
	equal(t, "cause", span.Attrs["eventloop.cause"], any(string(stall.Cause)))
	equal(t, "fingerprint", span.Attrs["eventloop.fault.fingerprint"], any(stall.Fingerprint))
	equal(t, "syscall", span.Attrs["eventloop.syscall"], any("futex"))
	equal(t, "phase", span.Attrs["eventloop.phase"], any("timers"))
	equal(t, "function", span.Attrs["code.function.name"], any("loadSettings"))
	equal(t, "thread", fmt.Sprint(span.Attrs["thread.id"]), pid)
	equal(t, "service", span.Resource["service.name"], any("checkout"))
	equal(t, "process", fmt.Sprint(span.Resource["process.pid"]), pid)
	if !slices.ContainsFunc(receiver.Logs("eventloop.stall"), func(l otlptest.Log) bool { return l.SpanID() == span.SpanID() }) {
		t.Error("no log event points at the span")
	}

	point := func(name string, having ...any) otlptest.Point {
		t.Helper()
		points := receiver.Points(name, append(having, "eventloop.id", stall.Loop, "service.instance.id", span.Resource["service.instance.id"])...)
		if len(points) != 1 {
			t.Fatalf("%s %v has %d points", name, having, len(points))
		}
		return points[0]
	}
	loops := l.Report().Loops
	summary := loops[slices.IndexFunc(loops, func(s instrument.Summary) bool { return s.Loop == stall.Loop })]
	equal(t, "iterations", point("eventloop.iterations").Value, float64(summary.Iterations))
	equal(t, "stalls", point("eventloop.stalls", "eventloop.cause", string(stall.Cause)).Value, float64(summary.Stalls[stall.Cause]))
	equal(t, "exited", point("eventloop.liveness", "eventloop.liveness.state", "exited").Value, 1)
	busy := point("nodejs.eventloop.time", "nodejs.eventloop.state", "active").Value
	within(t, "time blocked in futex", point("eventloop.blocked.time", "eventloop.syscall", "futex").Value, 0.45, busy)
	stretches := point("eventloop.busy.duration").Histogram
	equal(t, "stretches", stretches.Count(), summary.Stretches.Count)
	var linked bool
	for _, exemplar := range stretches.Exemplars().All() {
		linked = linked || exemplar.SpanID() == span.SpanID()
	}
	equal(t, "an exemplar points at the span", linked, true)
}

func TestEveryBriefProcessIsExportedOnce(t *testing.T) {
	isolated(t, func() {
		receiver := otlptest.Start(t)
		collector := startCollector(t, receiver)
		l := rig.StartLoopscope(t, []string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4317", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
			"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta",
		}, "run", "--", rig.Compile(t, "testdata/brief.c"))
		equal(t, "exit status", l.Wait(), 0)
		collector.Stop()

		iterations, instances := map[any]float64{}, map[any]bool{}
		for _, p := range receiver.Points("eventloop.iterations") {
			iterations[p.Attrs["eventloop.id"]] += p.Value
			instances[p.Resource["service.instance.id"]] = true
		}
		equal(t, "processes", len(instances), 600)
		for _, summary := range l.Report().Loops {
			equal(t, "iterations of "+summary.Title(), iterations[summary.Loop], float64(summary.Iterations))
		}
	})
}

// The processor takes any move of a series' start for a reset, and then counts its total again.
func TestCollectorsDeltasAddUp(t *testing.T) {
	isolated(t, func() {
		receiver := otlptest.Start(t)
		collector := startCollector(t, receiver, "--config", "testdata/deltas.yaml")
		l, _ := runService(t, "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318", "OTEL_METRIC_EXPORT_INTERVAL=50")
		rig.Eventually(t, "ten exports", func() bool { return len(receiver.Points("eventloop.iterations")) >= 10 })
		stall := stallAndExit(t, l)
		collector.Stop()

		var iterations float64
		for _, p := range receiver.Points("eventloop.iterations", "eventloop.id", stall.Loop) {
			iterations += p.Value
		}
		loops := l.Report().Loops
		summary := loops[slices.IndexFunc(loops, func(s instrument.Summary) bool { return s.Loop == stall.Loop })]
		equal(t, "iterations", iterations, float64(summary.Iterations))
	})
}

func TestJaegerFindsTheStallByServiceName(t *testing.T) {
	isolated(t, func() {
		api := startJaeger(t)
		l, _ := runService(t, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4317", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
		stall := stallAndExit(t, l)
		var found struct {
			Data []struct{ Spans []struct{ Duration float64 } }
		}
		rig.Eventually(t, "Jaeger to find the stall", func() bool {
			getJSON(t, api+"/traces?service=checkout&operation=eventloop.stall&tag=eventloop.fault.id:"+stall.ID, &found)
			return len(found.Data) > 0
		})
		within(t, "duration in ms", found.Data[0].Spans[0].Duration/1e3, stall.DurationMS-1, stall.DurationMS+1)
	})
}

// The Collector starts late, and the service then hangs for good.
func TestExportResumesAndShowsAHang(t *testing.T) {
	isolated(t, func() {
		program, pid := startService(t)
		l := rig.StartLoopscope(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318", "OTEL_METRIC_EXPORT_INTERVAL=200", "OTEL_METRIC_EXPORT_TIMEOUT=2000"}, "watch", "--pid", pid)
		l.Await("OTLP export is failing")
		receiver := otlptest.Start(t)
		collector := startCollector(t, receiver)
		rig.Eventually(t, "the loop's metrics", func() bool { return len(receiver.Points("eventloop.iterations", "service.name", "checkout")) > 0 })
		if failures := receiver.Points("loopscope.export.failures", "loopscope.export.signal", "metrics"); failures[0].Value == 0 {
			t.Error("the failures were not counted")
		}

		program.Send("stall 600000")
		var hang otlptest.Log
		rig.Eventually(t, "a log event of the hang", func() bool {
			logs := receiver.Logs("eventloop.stall")
			i := slices.IndexFunc(logs, func(l otlptest.Log) bool { return l.Attrs["code.function.name"] == "loadSettings" })
			if i >= 0 {
				hang = logs[i]
			}
			return i >= 0
		})
		equal(t, "state", hang.Attrs["eventloop.fault.state"], any("ongoing"))
		equal(t, "service", hang.Resource["service.name"], any("checkout"))
		rig.Eventually(t, "the hang to show in liveness", func() bool {
			points := receiver.Points("eventloop.liveness", "eventloop.liveness.state", "stalled")
			return points[len(points)-1].Value == 1
		})

		l.Stop()
		collector.Stop()
		if !slices.ContainsFunc(receiver.Spans("eventloop.stall"), func(s otlptest.Span) bool { return s.SpanID() == hang.SpanID() }) {
			t.Error("the hang has no span once the watching has ended")
		}
	})
}

// listenMute takes connections at the default OTLP ports, counts them, and never answers.
func listenMute(t *testing.T) *atomic.Int64 {
	var connections atomic.Int64
	for _, address := range []string{"127.0.0.1:4317", "127.0.0.1:4318"} {
		listener, err := net.Listen("tcp", address)
		must(t, err)
		t.Cleanup(func() { must(t, listener.Close()) })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				connections.Add(1)
				defer func() { _ = conn.Close() }()
			}
		}()
	}
	return &connections
}

func TestNothingLeavesWithoutVariables(t *testing.T) {
	isolated(t, func() {
		connections := listenMute(t)
		l, _ := runService(t)
		stallAndExit(t, l)
		equal(t, "connections", connections.Load(), 0)
	})
}

// The stall is still reported, and the command's success is still loopscope's.
func TestCollectorThatNeverAnswers(t *testing.T) {
	isolated(t, func() {
		connections := listenMute(t)
		l, _ := runService(t, "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318", "OTEL_METRIC_EXPORT_INTERVAL=50")
		stallAndExit(t, l)
		if connections.Load() == 0 || !strings.Contains(l.Output(), "not all telemetry was delivered") {
			t.Errorf("%d connections, and loopscope said nothing of the loss", connections.Load())
		}
	})
}

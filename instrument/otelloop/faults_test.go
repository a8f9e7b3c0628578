package otelloop

import (
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

func TestStallIsLoggedAtOnceAndHasASpanWhenItEnds(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source).set(snapshot(7, 500*time.Millisecond))
	_, stop := exportTo(t, receiver, source, "OTEL_BLRP_SCHEDULE_DELAY", "10")

	source.Publish(stall(7, instrument.Ongoing, 101))
	await(t, "the log event", func() bool { return len(receiver.Logs("eventloop.stall")) > 0 })
	noticed := only(t, receiver.Logs("eventloop.stall"))
	has(t, noticed.Attrs, map[string]any{"eventloop.fault.state": "ongoing", "eventloop.fault.duration": 0.101, "thread.id": int64(7)})
	equal(t, "severity", noticed.SeverityNumber().String()+" "+noticed.SeverityText(), "Warn WARN")
	equal(t, "body", any(noticed.Body().Str()), noticed.Attrs["eventloop.fault.summary"])
	ended := source.Publish(stall(7, instrument.Ended, 500))
	stop()

	span := only(t, receiver.Spans("eventloop.stall"))
	equal(t, "start", span.StartTimestamp().AsTime(), epoch)
	equal(t, "end", span.EndTimestamp().AsTime(), epoch.Add(500*time.Millisecond))
	equal(t, "span of the log event", noticed.SpanID(), span.SpanID())
	equal(t, "trace of the log event", noticed.TraceID(), span.TraceID())
	has(t, span.Attrs, map[string]any{
		"eventloop.cause": "io", "eventloop.syscall": "read", "eventloop.phase": "timers", "eventloop.target": "/mnt/settings.json",
		"eventloop.fault.fingerprint": ended.Fingerprint, "eventloop.fault.state": "ended", "eventloop.breakdown.io": 0.5,
		"code.function.name": "loadSettings", "code.file.path": "/app/config.js", "code.line.number": int64(41),
		"code.stacktrace": "read\nloadSettings (/app/config.js:41)", "thread.id": int64(7), "eventloop.pool.threads": nil,
	})
	lag := only(t, receiver.Points("eventloop.lag"))
	for _, resource := range []map[string]any{span.Resource, noticed.Resource, lag.Resource} {
		has(t, resource, map[string]any{
			"service.name": "api7", "process.pid": int64(7), "process.executable.name": "node", "container.id": "c0ffee",
			"k8s.pod.uid": "pod-1", "service.instance.id": span.Resource["service.instance.id"],
		})
	}
	equal(t, "exemplars", lag.Histogram.Exemplars().Len(), 1)
	equal(t, "exemplar", lag.Histogram.Exemplars().At(0).SpanID(), span.SpanID())
}

func TestEveryFaultHasOneSpan(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	_, stop := exportTo(t, receiver, source)

	spin, starved := stall(1, instrument.Ended, 2000), stall(1, instrument.Ended, 600)
	spin.Type, spin.ID, spin.TurnsPerSecond = instrument.Spin, "spin", 9000
	starved.Type, starved.ID, starved.Threads = instrument.PoolStarved, "starved", 4
	source.Publish(spin)
	source.Publish(starved)

	source.Publish(stall(2, instrument.Ongoing, 101)) // killed while it hangs
	last := exited(snapshot(2))
	last.Open = 9 * time.Second
	source.End(last)

	source.Publish(stall(3, instrument.Ongoing, 102)) // still hangs at shutdown

	source.Publish(stall(4, instrument.Ongoing, 103)) // turns out to have begun earlier
	earlier := stall(4, instrument.Ended, 1200)
	earlier.Start = epoch.Add(-time.Second)
	source.Publish(earlier)

	source.Publish(stall(5, instrument.Ongoing, 104)) // its end is lost, and another follows
	next := stall(5, instrument.Ongoing, 105)
	next.ID = "next"
	source.Publish(next)
	stop()

	equal(t, "rate", only(t, receiver.Spans("eventloop.spin")).Attrs["eventloop.spin.rate"], any(9000.0))
	equal(t, "threads", only(t, receiver.Spans("eventloop.pool_starved")).Attrs["eventloop.pool.threads"], any(int64(4)))
	lengths := map[string]any{}
	for _, span := range receiver.Spans("eventloop.stall") {
		lengths[span.Attrs["eventloop.fault.id"].(string)] = span.EndTimestamp().AsTime().Sub(span.StartTimestamp().AsTime()).String()
	}
	equal(t, "stall spans", len(receiver.Spans("eventloop.stall")), 5)
	has(t, lengths, map[string]any{"stall2": "9s", "stall3": "102ms", "stall4": "1.2s", "stall5": "104ms", "next": "105ms"})
}

func TestFaultsThatOutlastTheirLastReport(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	_, stop := exportTo(t, receiver, source)

	spin, last := stall(1, instrument.Ongoing, 1000), snapshot(1) // still spins when the watching stops
	spin.Type, last.Liveness, last.Time = instrument.Spin, instrument.LiveSpinning, epoch.Add(time.Minute)
	source.Publish(spin)
	source.End(last)

	starved := stall(2, instrument.Ongoing, 200) // its loop ends, and its process goes on
	starved.Type = instrument.PoolStarved
	source.Publish(starved)
	source.End(exited(snapshot(2)))
	starved.State, starved.DurationMS = instrument.Ended, 3000
	source.Publish(starved)
	stop()

	equal(t, "spin", only(t, receiver.Spans("eventloop.spin")).EndTimestamp().AsTime(), last.Time)
	equal(t, "starvation", only(t, receiver.Spans("eventloop.pool_starved")).Attrs["eventloop.fault.duration"], any(3.0))
}

func TestFoldedStormKeepsItsCount(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	_, stop := exportTo(t, receiver, source)
	for range 100 {
		e := stall(1, instrument.Ended, 150)
		e.ID = instrument.NewID()
		source.Publish(e)
	}
	source.Close()
	stop()

	var stalls int64
	for _, span := range receiver.Spans("eventloop.stall") {
		count, _ := span.Attrs["eventloop.fault.count"].(int64)
		stalls += max(count, 1)
	}
	equal(t, "stalls", stalls, 100)
}

func TestOwnAttributesDoNotDescribeOtherProcesses(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	_, stop := exportTo(t, receiver, source, "OTEL_SERVICE_NAME", "api1",
		"OTEL_RESOURCE_ATTRIBUTES", "service.version=9,k8s.daemonset.name=agent,k8s.node.name=n1,host.name=h1,team=web")
	source.Publish(stall(1, instrument.Ended, 200))
	source.Publish(stall(2, instrument.Ended, 200))
	stop()

	resources := map[any]map[string]any{}
	for _, span := range receiver.Spans("eventloop.stall") {
		resources[span.Resource["service.name"]] = span.Resource
		has(t, span.Resource, map[string]any{"k8s.node.name": "n1", "host.name": "h1", "team": "web"})
	}
	has(t, resources["api1"], map[string]any{"service.version": "9"})
	has(t, resources["api2"], map[string]any{"service.version": nil, "k8s.daemonset.name": nil})
	versions := map[string]any{}
	for _, event := range receiver.Logs("eventloop.stall") {
		versions[event.Resource["service.name"].(string)] = event.Resource["service.version"]
	}
	has(t, versions, map[string]any{"api1": "9", "api2": nil})
	has(t, only(t, receiver.Points("process.memory.usage")).Resource, map[string]any{"service.name": "loopscope", "service.version": nil})
}

func TestSampler(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source).set(snapshot(1))
	_, stop := exportTo(t, receiver, source, "OTEL_TRACES_SAMPLER", "always_off")
	source.Publish(stall(1, instrument.Ended, 200))
	stop()
	equal(t, "spans", len(receiver.Spans("eventloop.stall")), 0)
	equal(t, "log events", len(receiver.Logs("eventloop.stall")), 1)
	equal(t, "exemplars", only(t, receiver.Points("eventloop.lag")).Histogram.Exemplars().Len(), 0)
}

func TestLongStackIsCut(t *testing.T) {
	var e instrument.Event
	for range 1000 {
		e.Stack = append(e.Stack, instrument.Frame{Function: "two\nlines", File: "/app/a.js"})
	}
	trace := stacktrace(&e)
	if len(trace) > maxStacktrace+3 || !strings.HasPrefix(trace, `two\nlines (/app/a.js)`) || !strings.HasSuffix(trace, "\n...") {
		t.Errorf("got %d bytes: %q", len(trace), trace)
	}
}

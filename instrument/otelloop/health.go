package otelloop

import (
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// What this package can drop. A source has kinds of its own.
const (
	droppedSpans  = "spans"
	droppedLogs   = "log_events"
	droppedPoints = "metric_points"
	droppedEnded  = "final_metrics"
	droppedTraces = "loop_traces"
)

var (
	droppedMetric = &metric{
		name: "loopscope.dropped", unit: "{item}", kind: counter, by: "loopscope.dropped.kind",
		help: "What loopscope could not keep or deliver.",
	}
	omittedMetric = &metric{
		name: "loopscope.loops.omitted", unit: "{loop}", kind: upDown,
		help: "Loops that have no metrics because there are too many.",
	}
	failuresMetric = &metric{
		name: "loopscope.export.failures", unit: "{request}", kind: counter, by: "loopscope.export.signal",
		help: "OTLP requests that failed, retries and all.",
	}
	cpuMetric = &metric{
		name: "process.cpu.time", unit: "s", kind: counter, by: "cpu.mode",
		help: "CPU time of the loopscope process.",
	}
	memoryMetric = &metric{
		name: "process.memory.usage", unit: "By", kind: upDown,
		help: "Resident memory of the loopscope process.",
	}
)

// userHZ is the unit of CPU time in /proc.
const userHZ = 100

// health is what loopscope reports of itself.
type health struct {
	start time.Time
	// ownProcess says that the process is loopscope's, and so its cost is.
	ownProcess bool
	tracer     *instrument.Tracer
	omitted    atomic.Int64

	mu       sync.Mutex
	dropped  map[string]uint64
	failures map[otlp.Signal]uint64
	failing  map[otlp.Signal]bool
}

func newHealth() *health {
	return &health{
		start:    time.Now(),
		dropped:  map[string]uint64{droppedSpans: 0, droppedLogs: 0, droppedPoints: 0, droppedEnded: 0},
		failures: map[otlp.Signal]uint64{otlp.Traces: 0, otlp.Metrics: 0, otlp.Logs: 0},
		failing:  map[otlp.Signal]bool{},
	}
}

func (h *health) drop(kind string, n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropped[kind] += uint64(n)
}

// exported records the outcome of a request. An outage is logged once, and so is its end.
func (h *health) exported(signal otlp.Signal, err error) {
	h.mu.Lock()
	was := h.failing[signal]
	h.failing[signal] = err != nil
	if err != nil {
		h.failures[signal]++
	}
	h.mu.Unlock()
	switch {
	case err != nil && !was:
		slog.Warn("OTLP export is failing", "signal", signal, "error", err)
	case err == nil && was:
		slog.Info("OTLP export works again", "signal", signal)
	}
}

func (h *health) read(source instrument.Source, out *pointList) {
	h.mu.Lock()
	dropped, failures := maps.Clone(h.dropped), maps.Clone(h.failures)
	h.mu.Unlock()
	for kind, n := range source.Drops() {
		dropped[kind] += n
	}
	if h.tracer != nil {
		dropped[droppedTraces] += h.tracer.Dropped()
	}

	out.start, out.metric = h.start, droppedMetric
	for kind, n := range dropped {
		out.number(kind, float64(n))
	}
	out.metric = omittedMetric
	out.number("", float64(h.omitted.Load()))
	if !h.ownProcess {
		return
	}
	out.metric = failuresMetric
	for signal, n := range failures {
		out.number(string(signal), float64(n))
	}
	self, err := procfs.Self()
	if err != nil {
		return
	}
	if stat, err := self.Stat(); err == nil {
		out.metric = cpuMetric
		out.number("user", float64(stat.UTime)/userHZ)
		out.number("system", float64(stat.STime)/userHZ)
		out.metric = memoryMetric
		out.number("", float64(stat.ResidentMemory()))
	}
}

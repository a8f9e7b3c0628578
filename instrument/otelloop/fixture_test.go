package otelloop

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// The tests choose every OTEL_* variable themselves.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// source is a [instrument.TraceSource] that a test fills.
type source struct {
	instrument.Feed
	calls  atomic.Int64
	tracer *instrument.Tracer

	mu    sync.Mutex
	loops []*instrument.Snapshot
}

func (s *source) set(loops ...*instrument.Snapshot) *source {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loops = loops
	return s
}

func (s *source) Loops() []*instrument.Snapshot {
	s.calls.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loops
}

func (s *source) Subscribe(buffer int) *instrument.Subscription {
	s.calls.Add(1)
	return s.Feed.Subscribe(buffer)
}

func (s *source) Drops() map[string]uint64 { return map[string]uint64{"notices": s.Dropped()} }

func (s *source) Trace(t *instrument.Tracer) func() {
	s.calls.Add(1)
	s.tracer = t
	return func() {}
}

var epoch = time.Now().Add(-time.Minute).Truncate(time.Second).UTC()

func identity(pid int) instrument.Identity {
	return instrument.Identity{
		Loop: fmt.Sprint("loop", pid), PID: pid, TID: pid, Service: fmt.Sprint("api", pid), Runtime: instrument.RuntimeNode,
		Executable: "/usr/bin/node", Container: "c0ffee", PodUID: "pod-1", ProcessStart: epoch,
	}
}

// snapshot returns a loop with all that can be measured, whose busy stretches have the given lengths.
func snapshot(pid int, stretches ...time.Duration) *instrument.Snapshot {
	s := &instrument.Snapshot{
		Identity: identity(pid), Since: epoch, Time: time.Now(), Liveness: instrument.LiveRunning, Recent: 0.25, Wait: 3 * time.Second,
		Iterations: uint64(len(stretches)), PhaseShare: 1, Handles: map[string]int{"timer": 1}, Stalls: map[instrument.Cause]uint64{},
	}
	for _, d := range stretches {
		s.Stretches.Record(d)
		if s.Busy += d; d > instrument.DefaultThreshold {
			s.Stalls[instrument.CauseIO]++
		}
	}
	s.Spent, s.Blocked = map[instrument.Cause]time.Duration{instrument.CauseIO: s.Busy}, map[string]time.Duration{"read": s.Busy}
	s.Phases[instrument.Timers], s.TimerLateness = &instrument.PhaseStats{Durations: s.Stretches}, &instrument.Histogram{}
	s.Pool = &instrument.Pool{
		Threads: 4, Queued: 2, DepthKnown: true, Jobs: map[instrument.JobKind]*instrument.JobStats{instrument.JobFS: {Running: s.Stretches}},
	}
	return s
}

func exited(s *instrument.Snapshot) *instrument.Snapshot {
	s.Liveness = instrument.LiveExited
	return s
}

func stall(pid int, state instrument.State, ms float64) instrument.Event {
	return instrument.Event{
		Type: instrument.Stall, ID: fmt.Sprint("stall", pid), State: state, Start: epoch, DurationMS: ms, Identity: identity(pid),
		Phase: instrument.Timers, Cause: instrument.CauseIO, Breakdown: map[instrument.Cause]float64{instrument.CauseIO: ms},
		Syscall: "read", Target: "/mnt/settings.json",
		Stack: []instrument.Frame{{Function: "read"}, {Function: "loadSettings", File: "/app/config.js", Line: 41, User: true}},
	}
}

// exportTo exports to a receiver, with more variables as pairs of name and value. The function
// that it returns shuts the exporter down.
func exportTo(t *testing.T, receiver *otlptest.Receiver, source instrument.Source, variables ...string) (*Exporter, func()) {
	t.Helper()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	for i := 0; i < len(variables); i += 2 {
		t.Setenv(variables[i], variables[i+1])
	}
	exporter, err := Export(t.Context(), source)
	must(t, err)
	stop := sync.OnceFunc(func() { equal(t, "shutdown", exporter.Shutdown(context.Background()), nil) })
	t.Cleanup(stop)
	return exporter, stop
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d of %T, want one: %v", len(list), *new(T), list)
	}
	return list[0]
}

func has(t *testing.T, got, want map[string]any) {
	t.Helper()
	for key, value := range want {
		equal(t, key, got[key], value)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

// awaitEnded waits until the notices of n ended loops have been read.
func awaitEnded(t *testing.T, stream *stream, n int) {
	t.Helper()
	await(t, "ended loops", func() bool {
		stream.mu.Lock()
		defer stream.mu.Unlock()
		return len(stream.ended) == n
	})
}

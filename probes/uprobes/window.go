package uprobes

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/probes"
)

// Window times the phases or the jobs of one process at a time, within a rate limit. Its life is
// Attach, Open, Close, Detach, and then again. Attach and Detach block; nothing else does.
type Window struct {
	programs *Programs
	number   uint8
	raw      *bpfWindow
	// pool is nil in a window for phases.
	pool      *bpfPool
	exhausted chan struct{}
	evicted   chan *TracedError

	// These are set from Attach to Detach.
	target  *Target
	process bpfProbed
	links   []io.Closer
}

// Open starts timing. It admits one job, or one hit of a phase's probe, in every interval. Beyond
// that it allows a burst of so many at first, and of a second's worth after a quiet spell.
func (w *Window) Open(interval time.Duration, burst int) {
	select {
	case <-w.exhausted:
	default:
	}
	now := probes.Now()
	w.raw.Opened, w.raw.Interval, w.raw.UsedUntil = uint64(now), uint64(interval), uint64(now.Add(-interval*time.Duration(burst)))
	atomic.StoreUint64(&w.raw.State, uint64(bpfWindowStateOPEN))
}

// Exhausted has a value once the rate limit has been exceeded. The window then admits no more.
func (w *Window) Exhausted() <-chan struct{} { return w.exhausted }

// Span returns from when to when the window has admitted, as of now.
func (w *Window) Span(now probes.Time) (from, to probes.Time) {
	if exhausted := atomic.LoadUint64(&w.raw.Exhausted); exhausted != 0 {
		now = probes.Time(exhausted)
	}
	return probes.Time(w.raw.Opened), now
}

// Hits returns how often the uprobes have been hit since Attach, the dear ones counting more.
func (w *Window) Hits() uint64 { return atomic.LoadUint64(&w.raw.Hits) }

// Close stops all timing. What has been timed can be read until the next Attach.
func (w *Window) Close() { atomic.StoreUint64(&w.raw.State, uint64(bpfWindowStateCLOSED)) }

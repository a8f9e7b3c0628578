package uprobes

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/probes"
)

// Gate times the phases or the jobs of one process at a time, within an allowance. A window goes
// Attach, Open, Shut, Detach. Attach and Detach block; nothing else does.
type Gate struct {
	uprobes *Uprobes
	number  uint8
	raw     *bpfGate
	// pool is nil in a gate for phases.
	pool    *bpfPool
	spent   chan struct{}
	evicted chan *TracedError

	// These are set from Attach to Detach.
	target  *Target
	process bpfProbed
	links   []io.Closer
}

// Open starts timing. The allowance is one admission in every pace: a job, or a hit of a phase's
// probe. It starts with savings of so many, and can save up a second's worth.
func (g *Gate) Open(pace time.Duration, savings int) {
	select {
	case <-g.spent:
	default:
	}
	now := probes.Now()
	g.raw.Opened, g.raw.Pace, g.raw.PaidTo = uint64(now), uint64(pace), uint64(now.Add(-pace*time.Duration(savings)))
	atomic.StoreUint64(&g.raw.State, uint64(bpfGateStateOPEN))
}

// Spent has a value once the allowance has run out. The gate then admits no more.
func (g *Gate) Spent() <-chan struct{} { return g.spent }

// Span returns from when to when the gate has admitted, as of now.
func (g *Gate) Span(now probes.Time) (from, to probes.Time) {
	if spent := atomic.LoadUint64(&g.raw.Spent); spent != 0 {
		now = probes.Time(spent)
	}
	return probes.Time(g.raw.Opened), now
}

// Hits returns how often the uprobes have been hit since Attach, the dear ones counting more.
func (g *Gate) Hits() uint64 { return atomic.LoadUint64(&g.raw.Hits) }

// Shut stops all timing. What has been timed can be read until the next Attach.
func (g *Gate) Shut() { atomic.StoreUint64(&g.raw.State, uint64(bpfGateStateSHUT)) }

package uprobes

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/loopscope/loopscope/probes"
)

// Gate times the phases or the jobs of one process at a time, within an allowance. A window goes
// Attach, Open, Shut, Detach. Attach and Detach block; nothing else does.
type Gate struct {
	uprobes *Uprobes
	number  uint8
	raw     *bpfGate
	// pool is nil in a gate for phases.
	pool  *bpfPool
	spent chan struct{}
	links []io.Closer
}

// Attach puts the uprobes into the target's process, and into no other.
func (g *Gate) Attach(target *Target) error {
	*g.raw = bpfGate{}
	program := g.uprobes.objects.OnPhase
	if g.pool != nil {
		program = g.uprobes.objects.OnJob
		g.preparePool(&target.Pool)
	}
	if err := g.attach(target, program); err != nil {
		return errors.Join(fmt.Errorf("attach uprobe: %w", err), g.Detach())
	}
	return nil
}

func (g *Gate) attach(target *Target, program *ebpf.Program) error {
	if target.PID <= 0 { // which would mean every process
		return fmt.Errorf("no process %d", target.PID)
	}
	offsets, cookies := make([]uint64, len(target.Sites)), make([]uint64, len(target.Sites))
	for i, site := range target.Sites {
		offsets[i], cookies[i] = site.Offset, site.cookie(g.number)
	}
	executable, err := link.OpenExecutable(fmt.Sprint("/proc/self/fd/", target.File.Fd()))
	if err != nil {
		return err
	}

	keep := func(attached link.Link, err error) error {
		if err == nil {
			g.links = append(g.links, attached)
		}
		return err
	}
	if g.uprobes.multi {
		return keep(executable.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: offsets, Cookies: cookies, PID: uint32(target.PID)}))
	}
	for i := 0; i < len(offsets) && err == nil; i++ {
		err = keep(executable.Uprobe("libuv", program, &link.UprobeOptions{Address: offsets[i], Cookie: cookies[i], PID: target.PID}))
	}
	return err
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

// Detach takes the uprobes out.
func (g *Gate) Detach() (err error) {
	if len(g.links) == 1 {
		err = g.links[0].Close() // on the caller's thread, which can then tell what it costs
	} else {
		err = probes.CloseAll(g.links)
	}
	g.links = nil
	return err
}

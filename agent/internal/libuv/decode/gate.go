package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/instrument"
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

// site is an instruction to probe, with the fields of the probes' cookie.
type site struct {
	address      uint64
	mark, after  uint8
	linkRegister uint8
	takesLoop    bool
}

// steppedHits is how many hits one counts as if the kernel must single-step its instruction.
const steppedHits = 4

func (s site) cookie(gate uint8, l *Library) uint64 {
	takesLoop, weight := uint8(0), uint8(1)
	if s.takesLoop {
		takesLoop = 1
	}
	if text := make([]byte, 16); l.module.Read(s.address, text) == nil && code.Stepped(runtime.GOARCH, text) {
		weight = steppedHits
	}
	return binary.NativeEndian.Uint64([]byte{gate, weight, s.mark, s.after, takesLoop, s.linkRegister, 0, 0})
}

func (r *run) sites() (sites []site) {
	for _, m := range r.marks {
		sites = append(sites, site{address: m.address, mark: uint8(m.phase), after: uint8(m.after), takesLoop: m.takesLoop})
	}
	for _, exit := range r.exits {
		sites = append(sites, site{address: exit, mark: uint8(instrument.NoPhase)})
	}
	return sites
}

func (p *poolCode) sites() (sites []site) {
	for step, address := range [...]uint64{
		bpfStepSUBMIT: p.submit, bpfStepQUEUE_WORK: p.queueWork, bpfStepCANCEL: p.cancel, bpfStepBEGIN: p.begin, bpfStepFINISH: p.finish,
	} {
		if address != 0 {
			sites = append(sites, site{address: address, mark: uint8(step), linkRegister: p.linkRegister})
		}
	}
	return sites
}

// Attach puts the uprobes into the library's process, and into no other.
func (g *Gate) Attach(l *Library) error {
	*g.raw = bpfGate{}
	var err error
	switch {
	case g.pool == nil && l.RunError != nil:
		return l.RunError
	case g.pool == nil:
		err = g.attach(l, g.uprobes.objects.OnPhase, l.run.sites())
	case l.PoolError != nil:
		return l.PoolError
	default:
		g.preparePool(l)
		err = g.attach(l, g.uprobes.objects.OnJob, l.pool.sites())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("attach uprobe: %w", err), g.Detach())
	}
	return nil
}

func (g *Gate) attach(l *Library, program *ebpf.Program, sites []site) error {
	if l.pid <= 0 { // which would mean every process
		return fmt.Errorf("no process %d", l.pid)
	}
	offsets, cookies := make([]uint64, len(sites)), make([]uint64, len(sites))
	for i, s := range sites {
		offsets[i], _ = l.module.Offset(s.address)
		cookies[i] = s.cookie(g.number, l)
	}
	file, err := l.reopen(sites)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	executable, err := link.OpenExecutable(fmt.Sprint("/proc/self/fd/", file.Fd()))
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
		return keep(executable.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: offsets, Cookies: cookies, PID: uint32(l.pid)}))
	}
	for i := 0; i < len(sites) && err == nil; i++ {
		err = keep(executable.Uprobe("libuv", program, &link.UprobeOptions{Address: offsets[i], Cookie: cookies[i], PID: l.pid}))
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

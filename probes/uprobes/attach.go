package uprobes

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/loopscope/loopscope/probes"
)

// noGate is a gate's number for uprobes that are to time nothing.
const noGate = math.MaxUint8

// Attach puts the uprobes into the target's process, and into no other. It returns a [TracedError]
// if a tracer forbids that. The target must stay open until Detach has returned.
func (g *Gate) Attach(target *Target) error {
	process, err := target.probed()
	if err != nil {
		return err
	}
	select {
	case <-g.evicted:
	default:
	}
	if err := g.uprobes.tracers.admit(g, process); err != nil {
		return err
	}
	*g.raw, g.target, g.process = bpfGate{}, target, process
	if g.pool != nil {
		g.preparePool(&target.Pool)
	}
	if g.links, err = g.link(target.PID, g.number); err != nil {
		g.Detach()
		return fmt.Errorf("attach uprobe: %w", err)
	}
	return nil
}

// Evicted has a value once a tracer has arrived. The gate must then be detached at once.
func (g *Gate) Evicted() <-chan *TracedError { return g.evicted }

// Detach takes the uprobes out.
//
// That takes the kernel a while, in which a quick debugger may copy a breakpoint. So if there is a
// tracer, the same sites are first probed in the agent's own name. That puts nothing into the traced
// process, but has the kernel step over a breakpoint that is written back there, and not kill for it.
func (g *Gate) Detach() {
	tracers := g.uprobes.tracers
	var guard []io.Closer
	guardIfTraced := func() {
		if guard == nil && tracers.tracing(g.process) {
			guard, _ = g.link(os.Getpid(), noGate) // the uprobes must go even so
		}
	}
	guardIfTraced()
	for _, l := range g.links {
		_ = l.Close() // closing a descriptor does not fail
		guardIfTraced()
	}
	g.links = nil
	tracers.release(g)
	if guard != nil {
		dropGuard(tracers, g.process, guard)
	}
}

// dropGuard closes a guard as soon as it is of no use, since it also hides the debugger's own
// breakpoints at its sites. gdb sets those as it resumes a thread, so it has copied nothing if the
// process is still stopped. Otherwise the guard stays, in the background, until the tracer leaves.
func dropGuard(tracers *tracers, process bpfProbed, guard []io.Closer) {
	if !tracers.resumed(process, 0) {
		_ = probes.CloseAll(guard) // closing a descriptor does not fail
		return
	}
	go func() {
		for tracers.resumed(process, RecheckEvery) {
			time.Sleep(RecheckEvery)
		}
		_ = probes.CloseAll(guard)
	}()
}

// link probes the target's sites in one process. On failure it returns the links that it has made.
func (g *Gate) link(pid int, number uint8) (links []io.Closer, err error) {
	if pid <= 0 {
		return nil, errors.New("no process") // the kernel would take it for every process
	}
	program := g.uprobes.objects.OnPhase
	if g.pool != nil {
		program = g.uprobes.objects.OnJob
	}
	executable, err := link.OpenExecutable(fmt.Sprint("/proc/self/fd/", g.target.File.Fd()))
	if err != nil {
		return nil, err
	}
	if g.uprobes.multi {
		options := link.UprobeMultiOptions{PID: uint32(pid)}
		for _, site := range g.target.Sites {
			options.Addresses = append(options.Addresses, site.Offset)
			options.Cookies = append(options.Cookies, site.cookie(number))
		}
		l, err := executable.UprobeMulti(nil, program, &options)
		if err != nil {
			return nil, err
		}
		return []io.Closer{l}, nil
	}
	for _, site := range g.target.Sites {
		l, err := executable.Uprobe("libuv", program, &link.UprobeOptions{Address: site.Offset, Cookie: site.cookie(number), PID: pid})
		if err != nil {
			return links, err
		}
		links = append(links, l)
	}
	return links, nil
}

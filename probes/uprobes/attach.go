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

// noWindow is a window's number for uprobes that are to time nothing.
const noWindow = math.MaxUint8

// Attach puts the uprobes into the target's process, and into no other. It returns a [TracedError]
// if a tracer forbids that. The window closes the target's file, at Detach or on failure.
func (w *Window) Attach(target *Target) error {
	select {
	case <-w.evicted: //nolint:errcheck // that was for the last target
	default:
	}
	process, err := target.probed()
	if err == nil {
		err = w.programs.tracers.admit(w, process)
	}
	if err != nil {
		return errors.Join(err, target.File.Close())
	}
	*w.raw, w.target, w.process = bpfWindow{}, target, process
	if w.pool != nil {
		w.preparePool(&target.Pool)
	}
	w.links, err = w.link(target.PID, w.number)
	if err != nil {
		w.Detach()
		return fmt.Errorf("attach uprobe: %w", err)
	}
	return nil
}

// Evicted has a value once a tracer has arrived. The window must then be detached at once.
func (w *Window) Evicted() <-chan *TracedError { return w.evicted }

// Detach takes the uprobes out.
//
// That takes the kernel a while, in which a quick debugger may copy a breakpoint. So if there is a
// tracer, the same sites are first probed in the agent's own name. That puts nothing into the traced
// process, but has the kernel step over a breakpoint that is written back there, and not kill for it.
func (w *Window) Detach() {
	tracers := w.programs.tracers
	var guard []io.Closer
	guardIfTraced := func() {
		if guard == nil && tracers.tracing(w.process) {
			guard, _ = w.link(os.Getpid(), noWindow) // the uprobes must go even so
		}
	}
	guardIfTraced()
	for _, l := range w.links {
		_ = l.Close() // closing a descriptor does not fail
		guardIfTraced()
	}
	_ = w.target.File.Close() // only read
	w.links, w.target = nil, nil
	tracers.release(w)
	if guard != nil {
		dropGuard(tracers, w.process, guard)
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
func (w *Window) link(pid int, number uint8) (links []io.Closer, err error) {
	if pid <= 0 {
		return nil, errors.New("no process") // the kernel would take it for every process
	}
	program := w.programs.objects.OnPhase
	if w.pool != nil {
		program = w.programs.objects.OnJob
	}
	executable, err := link.OpenExecutable(fmt.Sprint("/proc/self/fd/", w.target.File.Fd()))
	if err != nil {
		return nil, err
	}
	if w.programs.multi {
		options := link.UprobeMultiOptions{PID: uint32(pid)}
		for _, site := range w.target.Sites {
			options.Addresses = append(options.Addresses, site.Offset)
			options.Cookies = append(options.Cookies, site.cookie(number))
		}
		l, err := executable.UprobeMulti(nil, program, &options)
		if err != nil {
			return nil, err
		}
		return []io.Closer{l}, nil
	}
	for _, site := range w.target.Sites {
		l, err := executable.Uprobe("libuv", program, &link.UprobeOptions{Address: site.Offset, Cookie: site.cookie(number), PID: pid})
		if err != nil {
			return links, err
		}
		links = append(links, l)
	}
	return links, nil
}

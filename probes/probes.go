// Package probes measures event loops from the kernel, with eBPF.
//
// A loop is a thread that keeps returning to one epoll poller. The probes add up its polls and
// its time in the kernel, in a slot that this package maps into memory, so reading a [Loop]
// takes no syscall. Only news is sent: a loop was found, a long stretch ended, a loop is gone.
//
// All process and thread ids are those of the caller's PID namespace, and processes outside it
// are never watched. Nothing is pinned, so the probes go when the caller does, however it ends.
package probes

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -target amd64,arm64 -type off_cpu -type place -type reach -type notice_kind -type notice bpf bpf/probes.c -- -Wall -Werror -fdebug-compilation-dir=.

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/cilium/ebpf/rlimit"

	"github.com/loopscope/loopscope/instrument"
)

// Options say what to watch. Without Everything or Children, that is only what [Probes.Scan] chooses.
type Options struct {
	// Everything watches every process in the PID namespace.
	Everything bool
	// Children watches the processes that the caller starts, and their descendants.
	Children bool
	// Threshold is the length past which a stretch is reported.
	Threshold time.Duration
	// MaxLoops is the number of slots, of 7 KB each. Further loops are counted as refused.
	MaxLoops int
	// Tracepoints uses the epoll tracepoints even where fentry would work.
	Tracepoints bool
}

// Probes is a set of attached probes. Its methods are safe for concurrent use.
type Probes struct {
	objects   *ebpf.Collection
	links     []io.Closer
	mechanism Mechanism
	noFentry  error
	notices   *ringbuf.Reader
	slots     *slots

	scanning sync.Mutex
	scanner  *link.Iter
}

// Attach loads and attaches the probes. Its errors say what the operator can do.
func Attach(options Options) (*Probes, error) {
	if err := Ready(); err != nil {
		return nil, err
	}
	p := &Probes{}
	if err := p.attach(options); err != nil {
		return nil, errors.Join(withRemedy(err), p.Close())
	}
	return p, nil
}

func (p *Probes) attach(options Options) error {
	// Only kernels before 5.11 charge maps to this limit, and the library knows which.
	_ = rlimit.RemoveMemlock()
	spec, err := configure(options)
	if err != nil {
		return err
	}
	types := btf.NewCache()
	if p.objects, err = load(spec, nil, types, "on_", bpfProgScan, bpfProgCountTransfer); err != nil {
		return err
	}
	if p.slots, err = mapSlots(p.objects.Maps[bpfMapLoops], p.objects.Maps[bpfMapFreeSlots]); err != nil {
		return err
	}
	if p.notices, err = ringbuf.NewReader(p.objects.Maps[bpfMapNotices]); err != nil {
		return fmt.Errorf("open notices: %w", err)
	}
	if p.scanner, err = link.AttachIter(link.IterOptions{Program: p.objects.Programs[bpfProgScan]}); err != nil {
		return fmt.Errorf("attach task iterator: %w", err)
	}
	// The first scan tells the probes who we are.
	if _, err := p.Scan(Orders{}); err != nil {
		return err
	}
	scheduler, err := attachAll(p.objects, "on_")
	if err != nil {
		return err
	}
	p.links = scheduler
	if err := p.attachPolls(spec, types, options.Tracepoints); err != nil {
		return err
	}
	if err := p.slots.offerAll(); err != nil {
		return err
	}
	return p.objects.Variables[bpfVarReady].Set(true)
}

func configure(options Options) (*ebpf.CollectionSpec, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{bpfMapLoops, bpfMapFreeSlots, bpfMapShared} {
		spec.Maps[name].MaxEntries = uint32(options.MaxLoops)
	}
	bounds := make([]int64, spec.Variables[bpfVarBucketBounds].Size()/8)
	for i := range bounds {
		bounds[i] = math.MaxInt64
		if i < instrument.Buckets {
			bounds[i] = int64(instrument.UpperBound(i))
		}
	}
	return spec, errors.Join(
		spec.Variables[bpfVarBucketBounds].Set(bounds),
		spec.Variables[bpfVarThreshold].Set(uint64(options.Threshold)),
		spec.Variables[bpfVarWatchEverything].Set(options.Everything),
		spec.Variables[bpfVarWatchChildren].Set(options.Children),
	)
}

// load loads the programs whose names have one of the prefixes, over the given maps if any.
func load(spec *ebpf.CollectionSpec, maps map[string]*ebpf.Map, types *btf.Cache, prefixes ...string) (*ebpf.Collection, error) {
	part := spec.Copy()
	part.Programs = map[string]*ebpf.ProgramSpec{}
	for name, program := range spec.Programs {
		for _, prefix := range prefixes {
			if strings.HasPrefix(name, prefix) {
				part.Programs[name] = program
			}
		}
	}
	objects, err := ebpf.NewCollectionWithOptions(part, ebpf.CollectionOptions{MapReplacements: maps, Cache: types})
	if err != nil {
		return nil, fmt.Errorf("load probes: %w", err)
	}
	return objects, nil
}

// Drops returns how many threads found no free slot, and how many notices did not fit the ring.
func (p *Probes) Drops() (loops, notices uint64) {
	// Both are plain reads of mapped memory, which cannot fail.
	_ = p.objects.Variables[bpfVarRefusedLoops].Get(&loops)
	_ = p.objects.Variables[bpfVarDroppedNotices].Get(&notices)
	return loops, notices
}

// Close detaches the probes. No [Loop] may be used afterwards.
func (p *Probes) Close() error {
	err := CloseAll(p.links)
	if p.scanner != nil {
		err = errors.Join(err, p.scanner.Close())
	}
	if p.notices != nil {
		err = errors.Join(err, p.notices.Close())
	}
	if p.slots != nil {
		err = errors.Join(err, p.slots.unmap())
	}
	if p.objects != nil {
		p.objects.Close()
	}
	return err
}

// CloseAll closes the links side by side, since each waits for the kernel's readers to leave it.
func CloseAll(links []io.Closer) error {
	errs := make([]error, len(links))
	var wg sync.WaitGroup
	for i, l := range links {
		wg.Go(func() { errs[i] = l.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// epollCalls are the syscalls that wait on an epoll poller, with the program that sees each begin.
func epollCalls() map[string]string {
	calls := map[string]string{"epoll_pwait": bpfProgTracePoll, "epoll_pwait2": bpfProgTracePollTimespec}
	if runtime.GOARCH == "amd64" {
		calls["epoll_wait"] = bpfProgTracePoll
	}
	return calls
}

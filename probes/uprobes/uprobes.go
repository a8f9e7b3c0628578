// Package uprobes times libuv's phases and thread-pool jobs with uprobes, in one process at a time.
// Its caller reads the library's code, and says which instructions to probe.
package uprobes

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -target amd64,arm64 -type probed -type tag -type traced_thread bpf ../bpf/uprobes/uprobes.c -- -Wall -Werror -fdebug-compilation-dir=.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/probes"
)

// Programs holds the programs that time phases and jobs. They are attached through its windows, each
// time to one process. Nothing is pinned, so they go when the caller does, however it ends.
type Programs struct {
	// Jobs and Phases are the windows for each.
	Jobs, Phases []*Window

	objects   bpfObjects
	multi     bool
	exhausted *ringbuf.Reader
	tracers   *tracers
	mapped    [][]byte
	epochs    atomic.Uint64
}

// Load loads the programs over the loops that base follows. They use uprobe_multi links where
// those work, unless perfEvents is set.
func Load(base *probes.Probes, perfEvents bool) (*Programs, error) {
	p := &Programs{}
	if !perfEvents && features.HaveBPFLinkUprobeMulti() == nil {
		if err := p.load(base, ebpf.AttachTraceUprobeMulti); err != nil {
			return nil, err
		}
		p.multi = p.filtersByProcess()
		if !p.multi {
			_ = p.objects.Close() // never used
		}
	}
	if !p.multi {
		if !probes.Capable(unix.CAP_SYS_ADMIN) {
			return nil, errors.New("uprobes need CAP_SYS_ADMIN on this kernel: grant it, or use Linux 6.10 or later")
		}
		if err := p.load(base, ebpf.AttachNone); err != nil {
			return nil, err
		}
	}
	var err error
	if p.tracers, err = watchTracers(&p.objects); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if err := p.makeWindows(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	go p.listen()
	return p, nil
}

func (p *Programs) load(base *probes.Probes, attach ebpf.AttachType) error {
	spec, err := loadBpf()
	if err != nil {
		return err
	}
	spec.Programs[bpfProgOnPhase].AttachType, spec.Programs[bpfProgOnJob].AttachType = attach, attach
	shared, err := base.ShareMaps(spec)
	if err == nil {
		err = spec.LoadAndAssign(&p.objects, &ebpf.CollectionOptions{MapReplacements: shared})
	}
	if err != nil {
		return fmt.Errorf("load uprobes: %w", err)
	}
	return nil
}

// filtersByProcess tells a kernel whose uprobe_multi links follow a process from one whose links
// follow only a thread. The same fix made a negative pid invalid, so nothing is attached.
func (p *Programs) filtersByProcess() bool {
	self, err := link.OpenExecutable("/proc/self/exe")
	if err == nil {
		_, err = self.UprobeMulti(nil, p.objects.OnJob, &link.UprobeMultiOptions{Addresses: []uint64{1}, PID: math.MaxUint32})
	}
	return errors.Is(err, unix.EINVAL)
}

// Mechanism says how the programs are attached.
func (p *Programs) Mechanism() string {
	if p.multi {
		return "uprobe_multi links"
	}
	return "perf events"
}

func (p *Programs) makeWindows() error {
	windows, err := mapArray[bpfWindow](p, p.objects.Windows)
	if err != nil {
		return err
	}
	pools, err := mapArray[bpfPool](p, p.objects.Pools)
	if err != nil {
		return err
	}
	for i := range windows {
		w := &Window{programs: p, number: uint8(i), raw: &windows[i], exhausted: make(chan struct{}, 1), evicted: make(chan *TracedError, 1)}
		if i < len(pools) {
			w.pool, p.Jobs = &pools[i], append(p.Jobs, w)
		} else {
			p.Phases = append(p.Phases, w)
		}
	}
	if p.exhausted, err = ringbuf.NewReader(p.objects.ExhaustedWindows); err != nil {
		return fmt.Errorf("open the uprobes' notices: %w", err)
	}
	return nil
}

func mapArray[T any](p *Programs, array *ebpf.Map) ([]T, error) {
	count := int(array.MaxEntries())
	memory, err := unix.Mmap(array.FD(), 0, count*int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", array, err)
	}
	p.mapped = append(p.mapped, memory)
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

func (p *Programs) listen() {
	windows := slices.Concat(p.Jobs, p.Phases)
	var record ringbuf.Record
	for p.exhausted.ReadInto(&record) == nil {
		select {
		case windows[binary.NativeEndian.Uint32(record.RawSample)].exhausted <- struct{}{}:
		default:
		}
	}
}

// HitCost returns the least that a hit has been seen to cost, or zero.
func (p *Programs) HitCost() (cost time.Duration) {
	_ = p.objects.HitCost.Get(&cost) // a plain read of mapped memory
	return cost
}

// Close unloads the programs. Every window must have been detached, and none may be used afterwards.
func (p *Programs) Close() error {
	var errs []error
	if p.exhausted != nil {
		errs = append(errs, p.exhausted.Close())
	}
	if p.tracers != nil {
		errs = append(errs, p.tracers.close())
	}
	for _, memory := range p.mapped {
		errs = append(errs, unix.Munmap(memory))
	}
	return errors.Join(append(errs, p.objects.Close())...)
}

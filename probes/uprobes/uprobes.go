// Package uprobes times libuv's phases and thread-pool jobs with uprobes, in one process at a time.
// Its caller reads the library's code, and says which instructions to probe.
package uprobes

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -target amd64,arm64 -type probed -type tag -type traced_thread bpf ../bpf/uprobes/uprobes.c -- -Wall -Werror -fdebug-compilation-dir=.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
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

// Uprobes holds the programs that time phases and jobs. They are attached through its gates, each
// time to one process. Nothing is pinned, so they go when the caller does, however it ends.
type Uprobes struct {
	// Jobs and Phases are the gates for each.
	Jobs, Phases []*Gate

	objects bpfObjects
	multi   bool
	spent   *ringbuf.Reader
	tracers *tracers
	mapped  [][]byte
	windows atomic.Uint64
}

// Load loads the programs over the loops that base follows. They use uprobe_multi links where
// those work, unless perfEvents is set.
func Load(base *probes.Probes, perfEvents bool) (*Uprobes, error) {
	u := &Uprobes{}
	if !perfEvents && features.HaveBPFLinkUprobeMulti() == nil {
		if err := u.load(base, ebpf.AttachTraceUprobeMulti); err != nil {
			return nil, err
		}
		if u.multi = u.filtersByProcess(); !u.multi {
			_ = u.objects.Close() // never used
		}
	}
	if !u.multi {
		if !probes.Capable(unix.CAP_SYS_ADMIN) {
			return nil, errors.New("uprobes need CAP_SYS_ADMIN on this kernel: grant it, or use Linux 6.10 or later")
		}
		if err := u.load(base, ebpf.AttachNone); err != nil {
			return nil, err
		}
	}
	var err error
	if u.tracers, err = watchTracers(&u.objects); err != nil {
		return nil, errors.Join(err, u.Close())
	}
	if err := u.makeGates(); err != nil {
		return nil, errors.Join(err, u.Close())
	}
	go u.listen()
	return u, nil
}

func (u *Uprobes) load(base *probes.Probes, attach ebpf.AttachType) error {
	spec, err := loadBpf()
	if err != nil {
		return err
	}
	spec.Programs[bpfProgOnPhase].AttachType, spec.Programs[bpfProgOnJob].AttachType = attach, attach
	shared, err := base.Lend(spec)
	if err == nil {
		err = spec.LoadAndAssign(&u.objects, &ebpf.CollectionOptions{MapReplacements: shared})
	}
	if err != nil {
		return fmt.Errorf("load uprobes: %w", err)
	}
	return nil
}

// filtersByProcess tells a kernel whose uprobe_multi links follow a process from one whose links
// follow only a thread. The same fix made a negative pid invalid, so nothing is attached.
func (u *Uprobes) filtersByProcess() bool {
	self, err := link.OpenExecutable("/proc/self/exe")
	if err == nil {
		_, err = self.UprobeMulti(nil, u.objects.OnJob, &link.UprobeMultiOptions{Addresses: []uint64{1}, PID: math.MaxUint32})
	}
	return errors.Is(err, unix.EINVAL)
}

// Mechanism says how the programs are attached.
func (u *Uprobes) Mechanism() string {
	if u.multi {
		return "uprobe_multi links"
	}
	return "perf events"
}

func (u *Uprobes) makeGates() error {
	gates, err := mapArray[bpfGate](u, u.objects.Gates)
	if err != nil {
		return err
	}
	pools, err := mapArray[bpfPool](u, u.objects.Pools)
	if err != nil {
		return err
	}
	for i := range gates {
		g := &Gate{uprobes: u, number: uint8(i), raw: &gates[i], spent: make(chan struct{}, 1), evicted: make(chan *TracedError, 1)}
		if i < len(pools) {
			g.pool, u.Jobs = &pools[i], append(u.Jobs, g)
		} else {
			u.Phases = append(u.Phases, g)
		}
	}
	if u.spent, err = ringbuf.NewReader(u.objects.SpentGates); err != nil {
		return fmt.Errorf("open the uprobes' notices: %w", err)
	}
	return nil
}

func mapArray[T any](u *Uprobes, array *ebpf.Map) ([]T, error) {
	count := int(array.MaxEntries())
	memory, err := unix.Mmap(array.FD(), 0, count*int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", array, err)
	}
	u.mapped = append(u.mapped, memory)
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

func (u *Uprobes) listen() {
	gates := append(u.Jobs[:len(u.Jobs):len(u.Jobs)], u.Phases...)
	var record ringbuf.Record
	for u.spent.ReadInto(&record) == nil {
		select {
		case gates[binary.NativeEndian.Uint32(record.RawSample)].spent <- struct{}{}:
		default:
		}
	}
}

// HitCost returns the least that a hit has been seen to cost, or zero.
func (u *Uprobes) HitCost() (cost time.Duration) {
	_ = u.objects.HitCost.Get(&cost) // a plain read of mapped memory
	return cost
}

// Close unloads the programs. Every gate must have been detached, and none may be used afterwards.
func (u *Uprobes) Close() error {
	var errs []error
	if u.spent != nil {
		errs = append(errs, u.spent.Close())
	}
	if u.tracers != nil {
		errs = append(errs, u.tracers.close())
	}
	for _, memory := range u.mapped {
		errs = append(errs, unix.Munmap(memory))
	}
	return errors.Join(append(errs, u.objects.Close())...)
}

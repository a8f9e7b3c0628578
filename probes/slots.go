package probes

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// quarantine is how long a released slot is left alone, in case a probe is still writing to it.
const quarantine = 250 * time.Millisecond

// slots is the kernel's array of loops, mapped into our memory. The probes take slots from a
// queue, and only we put them back.
type slots struct {
	memory []byte
	all    []bpfLoop
	free   *ebpf.Map

	mu       sync.Mutex
	released []releasedSlot // oldest first
}

type releasedSlot struct {
	index uint32
	at    Time
}

func mapSlots(loops, free *ebpf.Map) (*slots, error) {
	count := int(loops.MaxEntries())
	memory, err := unix.Mmap(loops.FD(), 0, count*int(unsafe.Sizeof(bpfLoop{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map loops: %w", err)
	}
	return &slots{memory: memory, all: unsafe.Slice((*bpfLoop)(unsafe.Pointer(&memory[0])), count), free: free}, nil
}

func (s *slots) offerAll() error {
	for i := range s.all {
		s.all[i].Generation = 1
		if err := s.offer(uint32(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s *slots) offer(index uint32) error {
	if err := s.free.Put(nil, index); err != nil {
		return fmt.Errorf("free a loop's slot: %w", err)
	}
	return nil
}

// release parts a slot from its thread, unless that generation is already over.
func (s *slots) release(key Key) {
	slot := &s.all[key.Slot]
	if !atomic.CompareAndSwapUint32(&slot.Generation, key.Generation, max(key.Generation+1, 1)) {
		return
	}
	atomic.StoreUint32(&slot.Taken, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = append(s.released, releasedSlot{key.Slot, Now()})
}

// Recycle gives the slots of released loops back to the probes. Call it several times a second.
func (p *Probes) Recycle() error {
	s := p.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.released) > 0 && Now().Sub(s.released[0].at) > quarantine {
		index := s.released[0].index
		s.released = s.released[1:]
		slot := &s.all[index]
		// The generation must hold throughout, or a thread could take the slot for its own again.
		clear(unsafe.Slice((*byte)(unsafe.Pointer(slot)), unsafe.Sizeof(*slot))[unsafe.Offsetof(slot.Taken):])
		if err := s.offer(index); err != nil {
			return err
		}
	}
	return nil
}

// Taken returns every loop that holds a slot. It finds those whose notice was dropped.
func (p *Probes) Taken() (loops []*Loop) {
	for i := range p.slots.all {
		if slot := &p.slots.all[i]; atomic.LoadUint32(&slot.Taken) != 0 {
			loops = append(loops, p.Loop(Key{uint32(i), atomic.LoadUint32(&slot.Generation)}))
		}
	}
	return loops
}

func (s *slots) unmap() error { return unix.Munmap(s.memory) }

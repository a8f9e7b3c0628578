package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

// FileName is the name of the memory file that holds a loop's region, where the system has such files.
const FileName = "loopscope-loop"

const (
	// magic changes whenever the layout or its meaning does.
	magic = 0x6c6f6f70_73630001
	// A region keeps its last eventSlots reports. Pages that none has reached take no memory.
	eventSlots = 16
	eventSize  = 32 << 10
	aboutSize  = 8 << 10
)

// About is what never changes about a loop.
type About struct {
	instrument.Identity
	Since     time.Time     `json:"since"`
	Threshold time.Duration `json:"threshold"`
}

// layout is a region's memory.
type layout struct {
	// magic is written last, and closed when the loop has closed.
	magic, closed atomic.Uint64
	// zero is what CLOCK_MONOTONIC read when the loop's clock read zero.
	zero     time.Duration
	counters Counters
	pool     Gauges
	poolAt   time.Duration
	// published counts the reports. Report n is JSON in events[n%eventSlots], ended by a zero byte.
	published atomic.Uint64
	about     [aboutSize]byte
	events    [eventSlots][eventSize]byte
}

const size = int(unsafe.Sizeof(layout{}))

// Region is the memory that one loop writes.
type Region struct {
	memory []byte
	*layout
	// file is nil if no other process can find the region.
	file *os.File
}

// Create makes the region of a loop that reads the given clock.
func Create(about About, clock func() time.Duration) (*Region, error) {
	r := &Region{file: createFile()}
	fd, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANON
	if r.file != nil {
		fd, flags = int(r.file.Fd()), unix.MAP_SHARED
	}
	var err error
	if r.memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags); err != nil {
		return nil, errors.Join(fmt.Errorf("map the loop's counters: %w", err), r.closeFile())
	}
	if r.file != nil {
		seal(r.file)
	}
	r.layout = (*layout)(unsafe.Pointer(&r.memory[0]))
	r.zero, r.counters.Open = monotonic()-clock(), Never
	if put(r.about[:], about) {
		r.magic.Store(magic)
	}
	return r, nil
}

func monotonic() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every supported system has this clock
	return time.Duration(t.Nano())
}

// put writes a value into a slot, and reports whether it fitted.
func put(slot []byte, value any) bool {
	text, err := json.Marshal(value)
	if err != nil || len(text) >= len(slot) {
		return false
	}
	slot[copy(slot, text)] = 0
	return true
}

// Counters returns the part that the loop's thread writes. It is valid until Close.
func (r *Region) Counters() *Counters { return &r.counters }

// SetPool publishes the state of the thread pool.
func (r *Region) SetPool(g Gauges, now time.Duration) { r.pool, r.poolAt = g, now }

// Publish adds a report, with less detail if it is too long. Calls must not overlap.
func (r *Region) Publish(e *instrument.Event) {
	if r.file == nil {
		return
	}
	defer r.published.Add(1)
	slot, brief := r.events[r.published.Load()%eventSlots][:], *e
	for !put(slot, &brief) {
		switch {
		case len(brief.Samples) > 0:
			brief.Samples = brief.Samples[:len(brief.Samples)/2]
		case len(brief.Workers) > 0:
			brief.Workers = nil
		case len(brief.Stack) > 0:
			brief.Stack, brief.StackCut = brief.Stack[:len(brief.Stack)/2], true
		default:
			slot[0] = 0 // a reader counts it as lost
			return
		}
	}
}

// Close marks the loop as closed for those who have mapped the region, and unmaps it.
func (r *Region) Close() error {
	r.closed.Store(1)
	return errors.Join(unix.Munmap(r.memory), r.closeFile())
}

func (r *Region) closeFile() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

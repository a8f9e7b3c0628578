package uprobes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// RecheckEvery is how often it is worth asking whether a tracer has left.
const RecheckEvery = time.Second

// TracedError says that a tracer keeps the uprobes out of a process.
type TracedError struct {
	tracers *tracers
	process bpfProbed
	// own is false if the tracer is on another process with the same file.
	own bool
}

func (e *TracedError) Error() string {
	if e.own {
		return "uprobes are kept out while a debugger or tracer is attached"
	}
	return "uprobes are kept out while a debugger or tracer is attached to another process with the same libuv"
}

// Lasts reports whether the uprobes must still be kept out. It may block.
func (e *TracedError) Lasts() bool {
	t := e.tracers
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.scan(RecheckEvery) // a failure leaves the last answer standing
	return t.refusal(e.process) != nil
}

// tracers keeps uprobes and debuggers apart. A debugger that sets a breakpoint on a uprobe takes
// that for the program's own code and writes it back later, which kills the program.
//
// Once a process has had uprobes, the kernel also takes its debugger's breakpoints for those of
// other processes with the same file, and removes them. So these lose their uprobes too.
//
// It asks the kernel and not /proc, where a tracer in an outer PID namespace does not show.
type tracers struct {
	tags    *ebpf.Map
	scanner *link.Iter
	notices *ringbuf.Reader

	mu sync.Mutex
	// traced has the tagged processes that have a tracer, as of scanned and the notices since.
	// The value says that the tracer has let a stopped thread run again.
	traced  map[bpfProbed]bool
	scanned time.Time
	// admitted has the windows that have uprobes attached, or are about to.
	admitted map[*Window]bpfProbed
}

func watchTracers(objects *bpfObjects) (*tracers, error) {
	scanner, err := link.AttachIter(link.IterOptions{Program: objects.ListTraced})
	if err != nil {
		return nil, fmt.Errorf("attach task iterator: %w", err)
	}
	notices, err := ringbuf.NewReader(objects.TracerNotices)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the tracers' notices: %w", err), scanner.Close())
	}
	t := &tracers{tags: objects.Tags, scanner: scanner, notices: notices, traced: map[bpfProbed]bool{}, admitted: map[*Window]bpfProbed{}}
	go t.listen()
	return t, nil
}

func (t *tracers) listen() {
	var record ringbuf.Record
	for t.notices.ReadInto(&record) == nil {
		process := *(*bpfProbed)(unsafe.Pointer(&record.RawSample[0]))
		t.mu.Lock()
		if _, known := t.traced[process]; !known {
			t.traced[process] = false
		}
		t.evict()
		t.mu.Unlock()
	}
}

// admit returns a [TracedError] unless the window may attach to the process. From then until
// release, the window is evicted as soon as a tracer arrives.
func (t *tracers) admit(window *Window, process bpfProbed) error {
	fd, err := unix.PidfdOpen(int(process.Pid), 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(fd) //nolint:errcheck // holds no data
	pidfd := int32(fd)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.refusal(process); err != nil {
		return err
	}
	var tag bpfTag
	_ = t.tags.Lookup(pidfd, &tag) // there may be none yet
	// A fork keeps its parent's tag for the search only if it may have the parent's breakpoints.
	if tag.Probed.File != process.File {
		tag.Probed.Pid = process.Pid
	}
	// A clean tag proves that no tracer has come since the last search. The new tag is in place
	// before this search, so a tracer is either found by it or noticed afterwards.
	if clean := (bpfTag{Probed: process}); tag != clean {
		if err := errors.Join(t.tags.Put(pidfd, bpfTag{Probed: tag.Probed}), t.scan(0)); err != nil {
			return fmt.Errorf("look for tracers: %w", err)
		}
		if err := t.refusal(process); err != nil {
			return err
		}
		if err := t.tags.Put(pidfd, clean); err != nil {
			return fmt.Errorf("tag the process: %w", err)
		}
	}
	t.admitted[window] = process
	return nil
}

func (t *tracers) release(window *Window) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.admitted, window)
}

// tracing reports whether a process or a fork of it is known to have a tracer.
func (t *tracers) tracing(process bpfProbed) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	refusal := t.refusal(process)
	return refusal != nil && refusal.own
}

// resumed reports whether a process has a tracer that has let it run, as of maxAge ago at most.
// It returns false once the tracers are closed.
func (t *tracers) resumed(process bpfProbed, maxAge time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scan(maxAge) == nil && t.traced[process]
}

// refusal returns why a process may have no uprobes, or nil. It needs the lock.
func (t *tracers) refusal(process bpfProbed) *TracedError {
	var refusal *TracedError
	for traced := range t.traced {
		switch {
		case traced.Pid == process.Pid:
			return &TracedError{t, process, true}
		case traced.File == process.File:
			refusal = &TracedError{t, process, false}
		}
	}
	return refusal
}

// evict tells the windows that may no longer be attached. It needs the lock.
func (t *tracers) evict() {
	for window, process := range t.admitted {
		if refusal := t.refusal(process); refusal != nil {
			select {
			case window.evicted <- refusal:
			default:
			}
		}
	}
}

// scan asks the kernel who is traced, unless the last answer is younger than maxAge. It needs the lock.
func (t *tracers) scan(maxAge time.Duration) error {
	if time.Since(t.scanned) < maxAge {
		return nil
	}
	reader, err := t.scanner.Open()
	if err != nil {
		return err
	}
	defer reader.Close() //nolint:errcheck // only read
	records, err := io.ReadAll(reader)
	if err != nil {
		return err
	}

	// A thread has been resumed if its process has had more stops than are still in force.
	latest, stopped := map[uint32]bpfTag{}, map[uint32]uint32{}
	for record := range slices.Chunk(records, int(unsafe.Sizeof(bpfTracedThread{}))) {
		thread := (*bpfTracedThread)(unsafe.Pointer(&record[0]))
		latest[thread.Process] = thread.Tag
		stopped[thread.Process] += thread.Stopped
	}
	clear(t.traced)
	for process, tag := range latest {
		t.traced[tag.Probed] = t.traced[tag.Probed] || tag.Stops > stopped[process]
	}
	t.scanned = time.Now()
	t.evict()
	return nil
}

func (t *tracers) close() error {
	err := t.notices.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(err, t.scanner.Close())
}

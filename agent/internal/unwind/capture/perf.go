package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ringSize = 64 << 10
	// period is how much CPU time passes between asking for a sample and getting it.
	period = 20 * time.Microsecond
)

// perfEvent takes single samples of a running thread. It is disabled between them.
type perfEvent struct {
	fd   int
	ring []byte
	page *unix.PerfEventMmapPage
}

func openEvent(tid int, attr unix.PerfEventAttr) (int, error) {
	attr.Type, attr.Size = unix.PERF_TYPE_SOFTWARE, uint32(unsafe.Sizeof(attr))
	attr.Bits |= unix.PerfBitDisabled
	fd, err := unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, unix.EACCES) { // without CAP_PERFMON, time in the kernel cannot be sampled
		attr.Bits |= unix.PerfBitExcludeKernel
		fd, err = unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	}
	if err != nil {
		return -1, fmt.Errorf("open perf event: %w", err)
	}
	return fd, nil
}

func openPerf(tid int) (*perfEvent, error) {
	fd, err := openEvent(tid, unix.PerfEventAttr{
		Config: unix.PERF_COUNT_SW_TASK_CLOCK, Sample: uint64(period), Wakeup: 1,
		Sample_type:      unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER,
		Sample_regs_user: host.perfMask, Sample_stack_user: stackSize,
	})
	if err != nil {
		return nil, err
	}
	pages, err := unix.Mmap(fd, 0, os.Getpagesize()+ringSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Close(fd) // never used
		return nil, fmt.Errorf("map perf ring: %w", err)
	}
	return &perfEvent{fd: fd, ring: pages, page: (*unix.PerfEventMmapPage)(unsafe.Pointer(&pages[0]))}, nil
}

func (e *perfEvent) close() error { return errors.Join(unix.Munmap(e.ring), unix.Close(e.fd)) }

// arm asks for one sample, and forgets any that came too late for the last request. The kernel
// keeps requests that it has not met, so it may give more, but never more than were asked for in all.
func (e *perfEvent) arm() error {
	atomic.StoreUint64(&e.page.Data_tail, atomic.LoadUint64(&e.page.Data_head))
	return unix.IoctlSetInt(e.fd, unix.PERF_EVENT_IOC_REFRESH, 1)
}

// disarm keeps the thread from being interrupted until the next request.
func (e *perfEvent) disarm() {
	_ = unix.IoctlSetInt(e.fd, unix.PERF_EVENT_IOC_DISABLE, 0) // at worst a sample is wasted
}

// await waits for the sample and copies it to s. It reports false if none came in time.
func (e *perfEvent) await(s *Snapshot, patience time.Duration) (bool, error) {
	timeout := unix.NsecToTimespec(int64(patience))
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(e.fd), Events: unix.POLLIN}}, &timeout, nil) // the ring tells
	head := atomic.LoadUint64(&e.page.Data_head)
	defer atomic.StoreUint64(&e.page.Data_tail, head)

	data := e.ring[len(e.ring)-ringSize:]
	read := func(p []byte, at uint64) { copy(p[copy(p, data[at%ringSize:]):], data) }
	word := func(at uint64) uint64 { return binary.LittleEndian.Uint64(data[at%ringSize:]) }
	for at := e.page.Data_tail; at < head; at += max(word(at)>>48, 8) {
		if uint32(word(at)) != unix.PERF_RECORD_SAMPLE {
			continue
		}
		if word(at+8) != unix.PERF_SAMPLE_REGS_ABI_64 {
			return false, errors.New("not a 64-bit thread")
		}
		raw := make([]byte, 8*len(host.perf))
		read(raw, at+16)
		s.Registers = decode(host.perf, raw)
		// The stack comes as its room, its bytes, and how many of them are real.
		at += 16 + uint64(len(raw))
		s.Stack = s.Stack[:0]
		if room := word(at); room > 0 {
			s.Stack = s.Stack[:min(word(at+8+room), stackSize)]
			read(s.Stack, at+8)
		}
		return true, nil
	}
	return false, nil
}

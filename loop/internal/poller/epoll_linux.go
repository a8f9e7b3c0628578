package poller

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batch caps the events of one wait. The kernel rotates the ready list, so none is starved.
const batch = 1024

const edge = unix.EPOLLET | unix.EPOLLRDHUP | unix.EPOLLPRI

type epoll struct {
	fd, waker int
	// n and errno are the result of the last call, which has filled raw.
	n     uintptr
	errno unix.Errno
	// file is fd in Go's poller, from the first Park.
	file *os.File
	conn syscall.RawConn
	poll func(uintptr) bool

	raw    [batch]unix.EpollEvent
	events [batch]Event
}

// New returns the system's best poller.
func New() (Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	waker, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(fd))
	}
	p := &epoll{fd: fd, waker: waker}
	// Edge-triggered, so that the counter never needs reading.
	if err := p.Change(waker, 0, Readable|unix.EPOLLET); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *epoll) Change(fd int, from, to Events) error {
	op := unix.EPOLL_CTL_MOD
	switch {
	case from == 0:
		op = unix.EPOLL_CTL_ADD
	case to == 0:
		op = unix.EPOLL_CTL_DEL
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: uint32(to), Fd: int32(fd)}))
}

func (p *epoll) Wait(ms int) ([]Event, error) {
	p.wait(ms)
	return p.result()
}

func (p *epoll) wait(ms int) {
	if ms == 0 { // cannot block, so Go's scheduler need not know
		p.n, _, p.errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), batch, 0, 0, 0)
	} else {
		p.n, _, p.errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), batch, uintptr(ms), 0, 0)
	}
}

func (p *epoll) result() ([]Event, error) {
	if p.errno != 0 {
		return nil, p.errno
	}
	events := p.events[:0]
	for i := range p.raw[:p.n] {
		if e := &p.raw[i]; int(e.Fd) != p.waker {
			events = append(events, Event{e.Fd, Events(e.Events)})
		}
	}
	return events, nil
}

func (p *epoll) Park(ms int) ([]Event, error) {
	if p.file == nil {
		// From here on, every event also wakes Go's poller. It takes only files that do not block.
		_ = unix.SetNonblock(p.fd, true)
		p.file = os.NewFile(uintptr(p.fd), "epoll")
		p.conn, _ = p.file.SyscallConn() // fails only for nil
		p.poll = func(uintptr) bool {
			p.wait(0)
			return p.n != 0
		}
	}
	var deadline time.Time
	if ms >= 0 {
		deadline = time.Now().Add(time.Duration(ms) * time.Millisecond)
	}
	if p.file.SetReadDeadline(deadline) != nil { // Go's poller has refused it
		return p.Wait(ms)
	}
	if p.conn.Read(p.poll) != nil { // the deadline has passed
		return p.Wait(0)
	}
	return p.result()
}

func (p *epoll) Wake() {
	one := uint64(1)
	// This fails only once 2⁶⁴ wake-ups have been added.
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(p.waker), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func (p *epoll) Close() error {
	if p.file != nil {
		return errors.Join(unix.Close(p.waker), p.file.Close())
	}
	return errors.Join(unix.Close(p.waker), unix.Close(p.fd))
}

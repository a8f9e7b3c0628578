package poller

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batch caps the events of one wait. The kernel rotates the ready list, so none is starved.
const batch = 1024

const edge = unix.EPOLLET | unix.EPOLLRDHUP | unix.EPOLLPRI

type epoll struct {
	fd, waker int
	raw       [batch]unix.EpollEvent
	events    [batch]Event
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
	var n uintptr
	var errno unix.Errno
	if ms == 0 { // cannot block, so Go's scheduler need not know
		n, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), batch, 0, 0, 0)
	} else {
		n, _, errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), batch, uintptr(ms), 0, 0)
	}
	if errno != 0 {
		return nil, errno
	}
	events := p.events[:0]
	for i := range p.raw[:n] {
		if e := &p.raw[i]; int(e.Fd) != p.waker {
			events = append(events, Event{e.Fd, Events(e.Events)})
		}
	}
	return events, nil
}

func (p *epoll) Wake() {
	one := uint64(1)
	// This fails only once 2⁶⁴ wake-ups have been added.
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(p.waker), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func (p *epoll) Close() error { return errors.Join(unix.Close(p.waker), unix.Close(p.fd)) }

package loop

import (
	"errors"
	"io"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

// descriptor is a handle that owns a descriptor.
type descriptor struct {
	resource
	w watcher
}

// watchedHandle is a handle that a watcher calls.
type watchedHandle interface {
	Handle
	ready(poller.Events)
}

func (d *descriptor) open(l *Loop, kind record.Kind, self watchedHandle, fd int) {
	d.resource.open(l, kind, self)
	d.w = watcher{client: self, fd: fd}
}

// Fd returns the handle's descriptor, for setting options on it, or -1 after Close.
// The caller must not close it or make it block.
func (d *descriptor) Fd() int { return d.w.fd }

// LocalAddr returns the address that an IP socket is bound to, or else the zero value.
func (d *descriptor) LocalAddr() netip.AddrPort {
	sa, _ := unix.Getsockname(d.w.fd) // nil if it has none
	return sys.AddrPort(sa)
}

func (d *descriptor) remoteAddr() netip.AddrPort {
	sa, _ := unix.Getpeername(d.w.fd) // nil if it has none
	return sys.AddrPort(sa)
}

// where names the descriptor for a person.
func (d *descriptor) where() string {
	local, remote := d.LocalAddr(), d.remoteAddr()
	switch {
	case remote.IsValid():
		return local.String() + " to " + remote.String()
	case local.IsValid():
		return local.String()
	}
	return "fd " + strconv.Itoa(d.w.fd)
}

func (d *descriptor) release() {
	d.loop.unwatch(&d.w)
	_ = unix.Close(d.w.fd) // a socket or pipe is released whatever this returns
	d.w.fd = -1
}

func (d *descriptor) setOption(op string, level, option int, on bool) error {
	if err := d.usable(op); err != nil {
		return err
	}
	value := 0
	if on {
		value = 1
	}
	if err := unix.SetsockoptInt(d.w.fd, level, option, value); err != nil {
		return d.fail(op, err)
	}
	return nil
}

// takeSocket moves a socket of the given type from package net to the caller. After an error,
// socket is as it was.
func takeSocket(socket io.Closer, socketType int) (int, error) {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return -1, errors.New("it is not a plain socket")
	}
	fd, err := sys.Dup(conn)
	if err != nil {
		return -1, err
	}
	actual, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err == nil && actual != socketType {
		err = unix.EPROTOTYPE
	}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	_ = socket.Close() // the copy keeps the socket open
	return fd, nil
}

// streamKind tells a TCP socket from a Unix one, which libuv calls a pipe.
func streamKind(fd int) record.Kind {
	if sa, _ := unix.Getsockname(fd); sys.AddrPort(sa).IsValid() {
		return record.TCP
	}
	return record.Pipe
}

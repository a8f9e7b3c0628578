package loop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

const (
	// shedCap caps the connections shed for one event.
	shedCap = 1024
	// acceptPause is how long a listener rests after a failure that shedding cannot clear.
	acceptPause = 50 * time.Millisecond
)

// Listener accepts connections until it is closed. Its callback gets a new stream, which it must
// see closed, or an error, after which the listener goes on. When the process is out of descriptors,
// the listener closes the connections that wait, so that it neither spins nor leaves them hanging.
type Listener struct {
	descriptor
	accept  func(*Stream, error)
	streams record.Kind
	burst   burst
	resume  *Timer
	// path is the socket file to remove on Close.
	path string
}

// ListenOptions holds the settings of a socket that is bound to an IP address.
type ListenOptions struct {
	// ReusePort lets several loops bind the same address. Linux spreads the load over them.
	ReusePort bool
}

// config returns the settings, and the network of the given protocol for addr.
func (o ListenOptions) config(protocol string, addr netip.AddrPort) (*net.ListenConfig, string) {
	config := new(net.ListenConfig)
	config.SetMultipathTCP(false)
	if o.ReusePort {
		config.Control = func(_, _ string, raw syscall.RawConn) (err error) {
			failure := raw.Control(func(fd uintptr) { err = sys.ReusePort(int(fd)) })
			return errors.Join(failure, err)
		}
	}
	if addr.Addr().Unmap().Is4() {
		protocol += "4"
	}
	return config, protocol
}

// ListenTCP listens on addr. The address [::] takes IPv4 connections too.
func (l *Loop) ListenTCP(addr netip.AddrPort, options ListenOptions, accept func(*Stream, error)) (*Listener, error) {
	if !addr.IsValid() {
		return nil, errors.New("listen: no IP address")
	}
	config, network := options.config("tcp", addr)
	return l.listen(config, network, addr.String(), accept)
}

// ListenUnix listens on a Unix socket, whose file Close removes.
func (l *Loop) ListenUnix(path string, accept func(*Stream, error)) (*Listener, error) {
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	listener, err := l.listen(new(net.ListenConfig), "unix", path, accept)
	if err == nil && path != "" && !strings.HasPrefix(path, "@") {
		listener.path = file
	}
	return listener, err
}

func (l *Loop) listen(config *net.ListenConfig, network, address string, accept func(*Stream, error)) (*Listener, error) {
	if err := l.accepts("listen", accept != nil); err != nil {
		return nil, err
	}
	theirs, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	listener, err := l.AdoptListener(theirs, accept)
	if err != nil {
		_ = theirs.Close() // it may be closed already
	}
	return listener, err
}

// AdoptListener takes over a TCP or Unix listener from package net, and closes it. The file of a
// Unix socket is left for the caller to remove.
func (l *Loop) AdoptListener(theirs net.Listener, accept func(*Stream, error)) (*Listener, error) {
	if err := l.accepts("adopt", accept != nil); err != nil {
		return nil, err
	}
	if unixListener, ok := theirs.(*net.UnixListener); ok {
		unixListener.SetUnlinkOnClose(false)
	}
	fd, err := takeSocket(theirs, unix.SOCK_STREAM)
	if err != nil {
		return nil, fmt.Errorf("adopt %T: %w", theirs, err)
	}
	listener := &Listener{accept: accept, streams: streamKind(fd)}
	listener.open(l, record.Listener, listener, fd)
	if listener.streams == record.TCP { // connections inherit it
		err = listener.setOption("set no-delay on", unix.IPPROTO_TCP, unix.TCP_NODELAY, true)
	}
	if err = errors.Join(err, l.watch(&listener.w, poller.Readable)); err != nil {
		listener.Close()
		return nil, fmt.Errorf("listen: %w", err)
	}
	listener.setActive(true)
	l.io.keepSpare()
	return listener, nil
}

func (io *ioState) keepSpare() {
	if io.spare == nil {
		io.spare, _ = os.Open(os.DevNull) // without one, listeners pause instead
	}
}

func (ln *Listener) ready(poller.Events) {
	l := ln.loop
	for n := ln.burst.allowance(l.io.batch); n > 0 && !ln.closed; n-- {
		fd, err := sys.Accept(ln.w.fd)
		switch {
		case err == nil:
			l.meter.Moved(1)
			ln.call(meter.PC(ln.accept))
			ln.accept(l.serve(fd, ln.streams), nil)
		case sys.Again(err):
			return
		case err != unix.ECONNABORTED:
			if err != unix.EMFILE && err != unix.ENFILE || !ln.shed() {
				ln.pause()
			}
			ln.call(meter.PC(ln.accept))
			ln.accept(nil, fmt.Errorf("accept: %w", err))
			return
		}
	}
}

// shed closes the waiting connections through the spare descriptor, and reports whether it could.
func (ln *Listener) shed() bool {
	io := &ln.loop.io
	defer io.keepSpare()
	if io.spare == nil {
		return false
	}
	_ = io.spare.Close()
	io.spare = nil
	for range shedCap {
		fd, err := sys.Accept(ln.w.fd)
		if err != nil {
			return sys.Again(err) || err == unix.ECONNABORTED
		}
		_ = unix.Close(fd)
	}
	return true
}

func (ln *Listener) pause() {
	l := ln.loop
	l.unwatch(&ln.w)
	ln.resume = l.NewTimer(func() {
		l.io.keepSpare()
		if l.watch(&ln.w, poller.Readable) != nil {
			ln.pause()
		}
	})
	ln.resume.Unref()
	ln.resume.arm(acceptPause)
}

// Close stops listening. The connections that were accepted stay open.
func (ln *Listener) Close() {
	if !ln.beginClose() {
		return
	}
	if ln.resume != nil {
		ln.resume.Stop()
	}
	if ln.path != "" {
		_ = os.Remove(ln.path) // someone else may have
	}
	ln.release()
}

func (ln *Listener) String() string { return ln.describe(ln.where() + ", " + calling(ln.accept)) }

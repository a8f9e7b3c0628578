package loop

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

// ConnectTCP starts a connection and calls done with the result. The stream may be read and written
// at once, and must be closed even if connecting fails. To give up, close it.
func (l *Loop) ConnectTCP(addr netip.AddrPort, done func(error)) (*Stream, error) {
	family := unix.AF_INET6
	if addr.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	sa, err := sys.Sockaddr(addr, family == unix.AF_INET6)
	if err != nil {
		return nil, fmt.Errorf("connect to %v: %w", addr, err)
	}
	return l.connect(record.TCP, family, sa, done)
}

// ConnectUnix is [Loop.ConnectTCP] for a Unix socket.
func (l *Loop) ConnectUnix(path string, done func(error)) (*Stream, error) {
	return l.connect(record.Pipe, unix.AF_UNIX, &unix.SockaddrUnix{Name: path}, done)
}

func (l *Loop) connect(kind record.Kind, family int, sa unix.Sockaddr, done func(error)) (*Stream, error) {
	if err := l.accepts("connect", done != nil); err != nil {
		return nil, err
	}
	fd, err := sys.Socket(family)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	s := l.newStream(fd, kind, true)
	if kind == record.TCP {
		err = s.SetNoDelay(true)
	}
	if err == nil {
		err = unix.Connect(fd, sa)
	}
	if err == nil || err == unix.EINPROGRESS || err == unix.EINTR {
		s.onConnect = done
		if err = s.rewatch(); err == nil {
			l.request(record.Connect, 1)
			return s, nil
		}
		s.onConnect = nil
	}
	s.refused, s.writeErr = true, s.fail("connect", err)
	l.complete(record.Connect, nil, done, s.writeErr)
	return s, nil
}

// takeConnect ends the connect request, and returns its callback or nil.
func (s *Stream) takeConnect() func(error) {
	done := s.onConnect
	if done != nil {
		s.onConnect = nil
		s.loop.request(record.Connect, -1)
	}
	return done
}

func (s *Stream) connected() {
	code, err := unix.GetsockoptInt(s.w.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err == nil && code != 0 {
		err = unix.Errno(code)
	}
	done := s.takeConnect()
	if err != nil {
		err = s.fail("connect", err)
		s.refused = true
		s.failRead(err)
		s.failWrites(err)
	}
	// The watch is changed last, since done will most likely start reading.
	defer s.update()
	s.loop.meter.Call(record.Connect, meter.PC(done), s.ctx)
	done(err)
}

package loop

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

// Stream is a TCP connection, a Unix socket, a pipe or a terminal. It is active while it reads.
// It stays open after EOF or an error, until Close or End.
type Stream struct {
	descriptor
	onRead func([]byte, error)
	// onConnect is set while the stream connects.
	onConnect func(error)
	// out exists only while something waits to be written.
	out *outbox
	// writeErr is why nothing more may be written.
	writeErr error
	onDrain  func()
	limit    int
	// source is the stream that this one throttles, and throttled counts those that now hold this one.
	source    *Stream
	throttled int32
	// file is set for a stream that was opened from a file.
	file *fileState

	// refused says that connecting has failed, with writeErr.
	socket, served, holding, ending, refused bool
}

func (l *Loop) newStream(fd int, kind record.Kind, socket bool) *Stream {
	s := &Stream{socket: socket, limit: DefaultWriteLimit}
	s.open(l, kind, s, fd)
	return s
}

// serve returns the stream of a connection that [Loop.Drain] waits for.
func (l *Loop) serve(fd int, kind record.Kind) *Stream {
	s := l.newStream(fd, kind, true)
	s.served = true
	l.io.served++
	return s
}

// Adopt takes over a TCP or Unix connection from package net, and closes conn.
// After an error, conn is as it was.
func (l *Loop) Adopt(conn net.Conn) (*Stream, error) {
	if err := l.accepts("adopt", true); err != nil {
		return nil, err
	}
	fd, err := takeSocket(conn, unix.SOCK_STREAM)
	if err != nil {
		return nil, fmt.Errorf("adopt %T: %w", conn, err)
	}
	return l.serve(fd, streamKind(fd)), nil
}

// Read has fn called with each piece of data that arrives, until StopRead. The data is the loop's,
// and valid only until fn returns. Reading ends with one call that has no data and an error, which
// is [io.EOF] if the peer has finished writing; the stream can then still be written to.
func (s *Stream) Read(fn func(data []byte, err error)) error {
	if err := s.usable("read"); err != nil {
		return err
	}
	if fn == nil {
		return s.fail("read", errNoCallback)
	}
	if s.onRead = fn; s.refused {
		s.failRead(s.writeErr)
		return nil
	}
	if err := s.rewatch(); err != nil {
		s.onRead = nil
		return s.fail("read", err)
	}
	s.setActive(true)
	return nil
}

// StopRead stops reading. Data waits in the kernel for the next Read.
func (s *Stream) StopRead() {
	s.onRead = nil
	s.setActive(false)
	s.update()
}

// rewatch has the poller watch for what the stream now needs.
func (s *Stream) rewatch() error {
	var interest poller.Events
	if s.reading() {
		interest = poller.Readable
	}
	if s.out != nil || s.onConnect != nil {
		interest |= poller.Writable
	}
	if interest == poller.Readable && s.kind == record.TCP {
		interest = poller.Arrivals
	}
	return s.loop.watch(&s.w, interest)
}

// update is rewatch for callers that cannot return an error. If the poller refuses the stream, it
// is told to the reader and to the writes.
func (s *Stream) update() {
	if s.closed {
		return
	}
	if err := s.rewatch(); err != nil {
		s.failRead(s.fail("read", err))
		s.loop.unwatch(&s.w)
		s.failWrites(s.fail("write", err))
	}
}

// failRead ends reading with an error in the next pending phase, unless the stream is closed by then.
func (s *Stream) failRead(err error) {
	if fn := s.onRead; fn != nil {
		s.loop.complete(s.kind, s.ctx, func(err error) {
			if !s.closed {
				fn(nil, err)
			}
		}, err)
	}
	s.onRead = nil
	s.setActive(false)
}

func (s *Stream) reading() bool { return s.onRead != nil && s.throttled == 0 && s.onConnect == nil }

func (s *Stream) ready(events poller.Events) {
	if s.onConnect != nil {
		s.connected()
		return
	}
	if events&^poller.Writable != 0 {
		s.read(events&^poller.Writable != poller.Readable)
	}
	if events&^poller.Readable != 0 && s.out != nil {
		s.flush()
	}
}

// read reads what has arrived. Unless thorough, it takes a short read to mean that there is no more.
func (s *Stream) read(thorough bool) {
	buffer := s.loop.io.readBuffer()
	for reads := 0; s.reading(); reads++ {
		if reads == perEventCap {
			s.loop.remind(&s.w)
			return
		}
		var n int
		var err error
		if s.socket {
			n, err = sys.Recv(s.w.fd, buffer)
		} else {
			n, err = sys.Read(s.w.fd, buffer)
		}
		if n == 0 {
			if !sys.Again(err) {
				s.endRead(err)
			}
			return
		}
		s.loop.meter.Moved(n)
		s.call(meter.PC(s.onRead))
		s.onRead(buffer[:n:n], nil)
		if n < len(buffer) && !thorough {
			return
		}
	}
}

func (s *Stream) endRead(err error) {
	// The kernel tells of a broken connection once. If a write heard it, the read sees only an end.
	switch {
	case err == nil && (errors.Is(s.writeErr, unix.ECONNRESET) || errors.Is(s.writeErr, unix.ETIMEDOUT)):
		err = s.fail("read", errors.Unwrap(s.writeErr))
	case err == nil, s.kind == record.TTY && err == unix.EIO: // a terminal's other side has closed
		err = io.EOF
	default:
		err = s.fail("read", err)
	}
	fn := s.onRead
	s.onRead = nil
	s.setActive(false)
	// The watch is changed last, since fn will most likely close the stream.
	defer func() {
		s.update()
		s.loop.remind(&s.w)
	}()
	s.call(meter.PC(fn))
	fn(nil, err)
}

// Close closes the stream at once. Its unfinished requests get [ErrCanceled], and what is queued
// for writing is dropped; see [Stream.End].
func (s *Stream) Close() {
	if !s.beginClose() {
		return
	}
	if done := s.takeConnect(); done != nil {
		s.loop.complete(record.Connect, s.ctx, done, ErrCanceled)
	}
	s.onRead = nil
	s.failWrites(ErrCanceled)
	if s.file != nil {
		s.restoreFile()
	}
	if s.served {
		s.loop.io.served--
	}
	s.release()
}

// Reset closes a TCP connection so that the peer sees a reset instead of EOF.
func (s *Stream) Reset() error {
	if err := s.usable("reset"); err != nil {
		return err
	}
	if s.kind != record.TCP {
		return s.fail("reset", errors.ErrUnsupported)
	}
	if err := unix.SetsockoptLinger(s.w.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}); err != nil {
		return s.fail("reset", err)
	}
	s.Close()
	return nil
}

// RemoteAddr returns the address of a TCP connection's peer, or else the zero value.
func (s *Stream) RemoteAddr() netip.AddrPort { return s.remoteAddr() }

// SetNoDelay says whether a TCP connection sends small writes at once, as it does at first.
func (s *Stream) SetNoDelay(on bool) error {
	return s.setOption("set no-delay on", unix.IPPROTO_TCP, unix.TCP_NODELAY, on)
}

// SetKeepAlive says whether the system probes an idle TCP connection, as it does not at first.
func (s *Stream) SetKeepAlive(on bool) error {
	return s.setOption("set keep-alive on", unix.SOL_SOCKET, unix.SO_KEEPALIVE, on)
}

func (s *Stream) String() string {
	if s.out != nil {
		return s.describe(fmt.Sprintf("%s, %d bytes to write", s.where(), s.out.bytes))
	}
	return s.describe(s.where())
}

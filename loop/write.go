package loop

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

const (
	// HighWater is the length of write queue from which a stream is [Stream.Full].
	HighWater = 64 << 10
	// DefaultWriteLimit is the bound on a write queue, in bytes.
	DefaultWriteLimit = 16 << 20
)

// ErrQueueFull reports a write that would take its queue past the bound. None of it was written.
var ErrQueueFull = errors.New("the write queue is full")

// errWriteClosed is what a write gets after CloseWrite or End.
var errWriteClosed = unix.EPIPE

// Write writes p, and queues a copy of what the kernel does not take at once. Then done, which may
// be nil, is called when the kernel has it all, or with the error that prevented that. After one
// write has failed, all fail.
func (s *Stream) Write(p []byte, done func(error)) error {
	if s.out != nil || s.writeErr != nil || s.onConnect != nil || s.loop.closed {
		return s.write([][]byte{p}, true, done)
	}
	n, err := s.writeOne(p)
	if n == len(p) && err == nil {
		s.loop.meter.Moved(n)
		s.loop.complete(record.Write, s.ctx, done, nil)
		return nil
	}
	return s.queueRest([][]byte{p}, n, err, true, done)
}

// Writev is [Stream.Write] for several slices, in one system call.
func (s *Stream) Writev(slices [][]byte, done func(error)) error { return s.write(slices, true, done) }

// WriteRetained is [Stream.Writev] without the copy: the bytes must not change until done is called.
func (s *Stream) WriteRetained(slices [][]byte, done func(error)) error {
	return s.write(slices, false, done)
}

func (s *Stream) write(slices [][]byte, clone bool, done func(error)) error {
	if err := s.usable("write"); err != nil {
		return err
	}
	if s.writeErr != nil {
		return s.writeErr
	}
	total := 0
	for _, p := range slices {
		total += len(p)
	}
	if s.out != nil || s.onConnect != nil {
		if s.out != nil && s.out.weight()+total > s.limit {
			return s.fail("write", ErrQueueFull)
		}
		return s.queueRest(slices, 0, nil, clone, done)
	}

	var vector [maxVector][]byte
	n, err := s.writeMany(gather(vector[:0], slices, func(p []byte) []byte { return p }))
	if n == total && err == nil {
		s.loop.meter.Moved(n)
		s.loop.complete(record.Write, s.ctx, done, nil)
		return nil
	}
	return s.queueRest(slices, n, err, clone, done)
}

// queueRest queues what follows the first n bytes, which were written with the given result.
func (s *Stream) queueRest(slices [][]byte, n int, err error, clone bool, done func(error)) error {
	if err != nil && !sys.Again(err) {
		s.writeErr = s.fail("write", err)
		return s.writeErr
	}
	s.loop.meter.Moved(n)
	out := s.outbox()
	for _, p := range slices {
		written := min(n, len(p))
		out.add(p[written:], clone)
		n -= written
	}
	out.endRequest(s, record.Write, done)
	s.hold(s.holding || s.Full())
	s.update()
	return nil
}

func (s *Stream) outbox() *outbox {
	if s.out == nil {
		s.out = new(outbox)
	}
	return s.out
}

func (s *Stream) writeOne(p []byte) (int, error) {
	if s.socket {
		return sys.Send(s.w.fd, p)
	}
	return sys.Write(s.w.fd, p)
}

func (s *Stream) writeMany(vector [][]byte) (int, error) {
	switch len(vector) {
	case 0:
		return 0, nil
	case 1:
		return s.writeOne(vector[0])
	}
	if s.socket {
		return sys.Sendv(s.w.fd, vector)
	}
	return sys.Writev(s.w.fd, vector)
}

// flush writes what is queued, for as long as the kernel takes all that it is offered.
func (s *Stream) flush() {
	out := s.out
	var vector [maxVector][]byte
	for writes := 0; !out.chunks.empty(); writes++ {
		if writes == perEventCap {
			return
		}
		offered := gather(vector[:0], out.chunks.all(), func(c chunk) []byte { return c.data })
		n, err := s.writeMany(offered)
		if err != nil && !sys.Again(err) {
			s.failWrites(s.fail("write", err))
			s.update()
			return
		}
		s.loop.meter.Moved(n)
		out.consume(s, n)
		for _, p := range offered {
			n -= len(p)
		}
		if n < 0 {
			return
		}
	}

	s.out = nil
	s.hold(false)
	if s.ending {
		s.Close()
	}
	s.update()
	if s.onDrain != nil && s.writeErr == nil {
		s.call(meter.PC(s.onDrain))
		s.onDrain()
	}
}

// failWrites fails the queued requests and all later writes.
func (s *Stream) failWrites(err error) {
	s.writeErr = err
	if out := s.out; out != nil {
		s.out = nil
		for !out.chunks.empty() {
			out.chunks.pop().finish(s, err)
		}
	}
	s.hold(false)
	if s.ending {
		s.Close()
	}
}

// CloseWrite half-closes a socket once its queue has been written, so that the peer reads EOF,
// and then calls done, which may be nil. The stream can still be read.
func (s *Stream) CloseWrite(done func(error)) error {
	switch err := s.usable("half-close"); {
	case err != nil:
		return err
	case !s.socket:
		return s.fail("half-close", errors.New("only a socket can be; use End"))
	case s.writeErr != nil:
		return s.writeErr
	}
	s.writeErr = s.fail("write", errWriteClosed)
	if s.out == nil && s.onConnect == nil {
		s.loop.complete(record.Shutdown, s.ctx, done, s.shutdown())
		return nil
	}
	s.outbox().endRequest(s, record.Shutdown, done)
	return nil
}

func (s *Stream) shutdown() error {
	if err := unix.Shutdown(s.w.fd, unix.SHUT_WR); err != nil {
		return s.fail("half-close", err)
	}
	return nil
}

// End stops reading, and closes the stream once its queue has been written or has failed. As with
// any close of a TCP socket, input that is left unread resets the connection, which can cost the peer
// the last of the output; where that matters, use CloseWrite and read to EOF.
func (s *Stream) End() {
	if s.out == nil {
		s.Close()
		return
	}
	s.ending, s.writeErr = true, s.fail("write", errWriteClosed)
	s.StopRead()
}

// Buffered returns how many bytes wait to be written.
func (s *Stream) Buffered() int {
	if s.out == nil {
		return 0
	}
	return s.out.bytes
}

// Full reports whether the write queue has reached [HighWater], and a writer should wait for OnDrain.
func (s *Stream) Full() bool { return s.Buffered() >= HighWater }

// OnDrain sets the function that is called whenever the write queue has become empty.
func (s *Stream) OnDrain(fn func()) { s.onDrain = fn }

// SetWriteLimit replaces [DefaultWriteLimit]. A write to an empty queue is accepted whatever its length.
func (s *Stream) SetWriteLimit(bytes int) { s.limit = bytes }

// Throttle has source stop reading from when s is [Stream.Full] until s has drained. A proxy throttles
// each side by the other, and a server that answers requests throttles a stream by itself. Nil undoes it.
func (s *Stream) Throttle(source *Stream) {
	s.hold(false)
	s.source = source
	s.hold(s.Full())
}

// hold pauses or resumes the stream that s throttles.
func (s *Stream) hold(full bool) {
	if full == s.holding || s.source == nil {
		return
	}
	if s.holding = full; full {
		s.source.throttled++
	} else {
		s.source.throttled--
	}
	s.source.update()
}

package loop

import (
	"context"
	"unsafe"

	"github.com/loopscope/loopscope/internal/record"
)

// maxVector caps the slices given to one system call.
const maxVector = 64

// outbox is a stream's write queue.
type outbox struct {
	chunks queue[chunk]
	bytes  int
}

// chunk is bytes to write, and the requests that are finished when they have been.
type chunk struct {
	data []byte
	// owned says that data is a copy, which later writes may add to.
	owned bool
	// requests counts those that end here. Only the last can have a callback, or be a half-close.
	requests int
	kind     record.Kind
	done     func(error)
	ctx      *context.Context
}

// weight is the memory that counts against the bound, which empty writes must reach too.
func (o *outbox) weight() int { return o.bytes + o.chunks.len()*int(unsafe.Sizeof(chunk{})) }

// last returns the chunk that can still be added to, or nil.
func (o *outbox) last() *chunk {
	if all := o.chunks.all(); len(all) > 0 && all[len(all)-1].done == nil {
		return &all[len(all)-1]
	}
	return nil
}

// add queues bytes. Small copies share a chunk.
func (o *outbox) add(p []byte, clone bool) {
	o.bytes += len(p)
	switch last := o.last(); {
	case len(p) == 0:
	case !clone:
		o.chunks.push(chunk{data: p})
	case last != nil && last.owned && len(last.data)+len(p) <= HighWater:
		last.data = append(last.data, p...)
	default:
		o.chunks.push(chunk{data: append([]byte(nil), p...), owned: true})
	}
}

// endRequest queues the end of a request after the bytes that are there.
func (o *outbox) endRequest(s *Stream, kind record.Kind, done func(error)) {
	if o.last() == nil || kind == record.Shutdown {
		o.chunks.push(chunk{})
	}
	last := o.last()
	last.requests++
	last.kind, last.done, last.ctx = kind, done, s.ctx
	s.loop.request(kind, 1)
}

// consume removes n bytes that have been written, and finishes the requests that end with them.
func (o *outbox) consume(s *Stream, n int) {
	o.bytes -= n
	for !o.chunks.empty() {
		first := &o.chunks.all()[0]
		if n < len(first.data) {
			first.data = first.data[n:]
			return
		}
		n -= len(first.data)
		var err error
		if first.kind == record.Shutdown {
			err = s.shutdown()
		}
		o.chunks.pop().finish(s, err)
	}
}

func (c chunk) finish(s *Stream, err error) {
	s.loop.request(c.kind, -c.requests)
	s.loop.complete(c.kind, c.ctx, c.done, err)
}

// gather fills vector with the first slices of items that are not empty.
func gather[T any](vector [][]byte, items []T, slice func(T) []byte) [][]byte {
	for _, item := range items {
		if p := slice(item); len(p) > 0 {
			if vector = append(vector, p); len(vector) == maxVector {
				break
			}
		}
	}
	return vector
}

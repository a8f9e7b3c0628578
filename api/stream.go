package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

// A reader is dropped once this many messages or bytes wait for it, or one write takes so long.
const (
	readerMessages = 2048
	readerBytes    = 16 << 20
	readerPatience = 10 * time.Second
	maxReaders     = 128
)

// hub hands each message, encoded once, to every reader. It is safe for concurrent use.
type hub struct {
	// dropped counts the readers that were too slow.
	dropped atomic.Uint64

	mu      sync.Mutex
	readers map[*reader]bool // nil once closed
}

type reader struct {
	messages chan []byte
	waiting  atomic.Int64 // bytes
}

func frame(name string, message any) []byte {
	data, err := json.Marshal(message)
	if err != nil { // a source gave a number that JSON lacks
		return fmt.Appendf(nil, ": left out a %s: %q\n\n", name, err)
	}
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, data)
}

// send never blocks. It builds the message only if there is a reader.
func (h *hub) send(name string, message func() any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.readers) == 0 {
		return
	}
	data := frame(name, message())
	for r := range h.readers {
		waiting := r.waiting.Add(int64(len(data)))
		if len(r.messages) == readerMessages || waiting > readerBytes {
			h.dropped.Add(1)
			delete(h.readers, r)
			close(r.messages)
		} else {
			r.messages <- data
		}
	}
}

// join returns a new reader, or nil if there is no room.
func (h *hub) join() *reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.readers == nil || len(h.readers) == maxReaders {
		return nil
	}
	r := &reader{messages: make(chan []byte, readerMessages)}
	h.readers[r] = true
	return r
}

// leave removes a reader, and counts it as dropped if it was too slow.
func (h *hub) leave(r *reader, slow bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.readers[r] && slow {
		h.dropped.Add(1)
	}
	delete(h.readers, r)
}

// close ends every reader's messages, and admits no more.
func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for r := range h.readers {
		close(r.messages)
	}
	h.readers = nil
}

type controllerKey struct{}

// withController lets the stream set deadlines on the connection, whatever wraps w later.
func withController(w http.ResponseWriter, r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), controllerKey{}, http.NewResponseController(w)))
}

func (s *Server) stream(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	var r *reader
	table := s.timeline.Table(func() { r = s.hub.join() })
	if r == nil {
		return nil, huma.Error503ServiceUnavailable(fmt.Sprintf("the server is closing, or already has %d stream readers", maxReaders))
	}
	connection := ctx.Value(controllerKey{}).(*http.ResponseController)
	return &huma.StreamResponse{Body: func(c huma.Context) {
		c.SetHeader("Content-Type", "text/event-stream")
		c.SetHeader("X-Accel-Buffering", "no")
		w := c.BodyWriter()
		var began time.Time
		defer func() { s.hub.leave(r, time.Since(began) >= readerPatience) }()

		for data, open := frame("table", table), true; open; {
			began = time.Now()
			_ = connection.SetWriteDeadline(began.Add(readerPatience)) // without one, the queue's limits still hold
			if _, err := w.Write(data); err != nil {
				return
			}
			w.(http.Flusher).Flush()
			select {
			case data, open = <-r.messages:
				r.waiting.Add(-int64(len(data)))
			case <-ctx.Done():
				return
			}
		}
	}}, nil
}

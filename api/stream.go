package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/loopscope/loopscope/instrument"
)

// A reader is dropped once this many messages or bytes wait for it, or one write takes so long.
const (
	readerMessages = 2048
	readerBytes    = 16 << 20
	readerPatience = 10 * time.Second
	maxReaders     = 128
)

// Row is a loop in the live table.
type Row struct {
	instrument.Identity
	SharedPoller bool `json:"shared_poller,omitempty"`
	Quiet        bool `json:"quiet,omitempty"`
	Pulse
}

// Table is the stream's first message.
type Table struct {
	Time    time.Time           `json:"time"`
	Rows    []Row               `json:"rows"`
	Ongoing []*instrument.Event `json:"ongoing"`
}

// Tick is the stream's message of each second.
type Tick struct {
	Time    time.Time `json:"time"`
	Added   []Row     `json:"added,omitempty" doc:"Rows that are new, or replace the one of their loop."`
	Beats   []Beat    `json:"beats,omitempty"`
	Removed []string  `json:"removed,omitempty"`
	Over    []string  `json:"over,omitempty" doc:"Ongoing events that are no longer followed, though their end was not reported."`
}

// Beat is one more second of a loop.
type Beat struct {
	Loop string `json:"loop"`
	Beat string `json:"beat" doc:"The next character of the loop's heartbeat."`
	Vitals
}

// News is the stream's message for each report of an event.
type News struct {
	Time  time.Time         `json:"time"`
	Event *instrument.Event `json:"event"`
	Loop  *Pulse            `json:"loop,omitempty" doc:"The event's loop, as the event leaves it."`
}

func rows(tracks []*track) []Row {
	rows := make([]Row, len(tracks))
	for i, t := range tracks {
		rows[i] = Row{t.last.Identity, t.last.SharedPoller, t.last.Quiet, t.pulse()}
	}
	return rows
}

func beatsOf(tracks []*track) []Beat {
	beats := make([]Beat, len(tracks))
	for i, t := range tracks {
		beats[i] = Beat{t.last.Loop, string(t.heartbeat[len(t.heartbeat)-1:]), *t.vitals()}
	}
	return beats
}

// hub hands each message, encoded once, to every reader. The monitor's lock guards it.
type hub struct {
	readers map[*reader]struct{}
	dropped uint64
	closed  bool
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

// send builds the message only if there is a reader.
func (h *hub) send(name string, message func() any) {
	if len(h.readers) == 0 {
		return
	}
	data := frame(name, message())
	for r := range h.readers {
		if len(r.messages) == readerMessages || r.waiting.Add(int64(len(data))) > readerBytes {
			h.dropped++
			h.remove(r)
		} else {
			r.messages <- data
		}
	}
}

func (h *hub) remove(r *reader) {
	if _, ok := h.readers[r]; ok {
		delete(h.readers, r)
		close(r.messages)
	}
}

func (h *hub) close() {
	for r := range h.readers {
		h.remove(r)
	}
	h.closed = true
}

// join returns a new reader and the table that its messages will amend, or nil if there is no room.
func (m *monitor) join() (*reader, *Table) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hub.closed || len(m.hub.readers) == maxReaders {
		return nil, nil
	}
	if m.hub.readers == nil {
		m.hub.readers = map[*reader]struct{}{}
	}
	r := &reader{messages: make(chan []byte, readerMessages)}
	m.hub.readers[r] = struct{}{}

	table := &Table{Time: time.Now(), Ongoing: []*instrument.Event{}}
	var tracks []*track
	for _, t := range m.tracks {
		tracks = append(tracks, t)
		for _, e := range t.ongoing {
			table.Ongoing = append(table.Ongoing, Brief(e))
		}
	}
	table.Rows = rows(tracks)
	return r, table
}

// leave removes a reader, and counts it as dropped if it was too slow.
func (m *monitor) leave(r *reader, slow bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.hub.readers[r]; ok && slow {
		m.hub.dropped++
	}
	m.hub.remove(r)
}

func (m *monitor) droppedReaders() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hub.dropped
}

type controllerKey struct{}

// withController lets the stream set deadlines on the connection, whatever wraps w later.
func withController(w http.ResponseWriter, r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), controllerKey{}, http.NewResponseController(w)))
}

func (s *Server) stream(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	r, table := s.monitor.join()
	if r == nil {
		return nil, huma.Error503ServiceUnavailable(fmt.Sprintf("the server is closing, or already has %d stream readers", maxReaders))
	}
	connection := ctx.Value(controllerKey{}).(*http.ResponseController)
	return &huma.StreamResponse{Body: func(c huma.Context) {
		c.SetHeader("Content-Type", "text/event-stream")
		c.SetHeader("X-Accel-Buffering", "no")
		w := c.BodyWriter()
		var began time.Time
		defer func() { s.monitor.leave(r, time.Since(began) >= readerPatience) }()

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

package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const testToken = "the-reader's-token"

// source is a set of loops that a test plays.
type source struct {
	instrument.Feed
	mu    sync.Mutex
	loops []*instrument.Snapshot
	reads int
}

func (s *source) Drops() map[string]uint64 { return map[string]uint64{"notices": s.Dropped()} }

// Loops books all time that is not busy as waiting.
func (s *source) Loops() (loops []*instrument.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	for _, l := range s.loops {
		snapshot := *l
		snapshot.Time, snapshot.Wait = time.Now(), max(time.Since(l.Since)-l.Busy, 0)
		loops = append(loops, &snapshot)
	}
	return loops
}

func (s *source) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *source) add(service string, liveness instrument.Liveness) *instrument.Snapshot {
	l := &instrument.Snapshot{Since: time.Now(), Liveness: liveness}
	s.change(func() {
		l.Identity = instrument.Identity{Loop: service + "-loop", Service: service, Runtime: "node", PID: 100 + len(s.loops)}
		s.loops = append(s.loops, l)
	})
	return l
}

func (s *source) work(l *instrument.Snapshot, stretch time.Duration) {
	s.change(func() {
		l.Iterations++
		l.Busy += stretch
		l.Stretches.Record(stretch)
	})
}

func stallOf(l *instrument.Snapshot, state instrument.State, ms float64) instrument.Event {
	stack := []instrument.Frame{{Function: "read", Module: "libc.so.6"}, {Function: "loadSettings", File: "/app/config.js", Line: 41, User: true}}
	return instrument.Event{
		Type: instrument.Stall, ID: instrument.NewID(), State: state, Start: time.Now().Add(-instrument.FromMs(ms)), DurationMS: ms,
		Identity: l.Identity, Cause: instrument.CauseIO, Breakdown: map[instrument.Cause]float64{instrument.CauseIO: ms},
		Stack: stack, Samples: []instrument.Sample{{Stack: stack, Count: 5}, {Stack: stack[1:], Count: 2}},
	}
}

func start(t *testing.T, from *source, options Options) *Server {
	options.Token = testToken
	s := New(from, options)
	t.Cleanup(s.Close)
	return s
}

// call sends a request with headers given as names and values.
func call(h http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost"+target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	h.ServeHTTP(w, r)
	return w
}

func callAPI(h http.Handler, path string) *httptest.ResponseRecorder {
	return call(h, base+path, "Authorization", "Bearer "+testToken)
}

func fetch[T any](t *testing.T, h http.Handler, path string) (body T) {
	t.Helper()
	w := callAPI(h, path)
	if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil || w.Code != http.StatusOK {
		t.Fatalf("%s: %d %s (%v)", path, w.Code, w.Body, err)
	}
	return body
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

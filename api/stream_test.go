package api

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

type stream struct {
	*bufio.Reader
	t *testing.T
}

func openStream(t *testing.T, server *httptest.Server) stream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+base+"/stream", nil)
	request.Header.Set("Authorization", "Bearer "+testToken)
	response, err := server.Client().Do(request)
	if err != nil || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatal(response, err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return stream{bufio.NewReader(response.Body), t}
}

// next decodes the next message of a name.
func next[T any](s stream, name string) (message T) {
	s.t.Helper()
	for previous := ""; ; {
		line, err := s.ReadString('\n')
		if previous == "event: "+name+"\n" && err == nil {
			if err = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &message); err == nil {
				return message
			}
		}
		if previous = line; err != nil {
			s.t.Fatalf("waiting for %s: %v", name, err)
		}
	}
}

func listen(t *testing.T, s *Server) *httptest.Server {
	server := httptest.NewUnstartedServer(s)
	server.Config.WriteTimeout = 500 * time.Millisecond // a stream outlives its host's limits
	server.Config.ReadTimeout = server.Config.WriteTimeout
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func TestStream(t *testing.T) {
	from := new(source)
	a := from.add("a\ndata: b", instrument.LiveRunning)
	a.ProcessStart = time.Now().Add(time.Hour) // so that nothing of it is looked up in the history
	s := start(t, from, Options{})
	server := listen(t, s)
	first := openStream(t, server)
	expect(t, "the table", next[timeline.Table](first, "table").Rows[0].Service, a.Service)

	from.change(func() { a.Liveness = instrument.LiveStalled })
	stall := from.Publish(stallOf(a, instrument.Ongoing, 101))
	news := next[timeline.News](first, "event")
	expect(t, "news", fmt.Sprint(news.Event.ID, news.Loop.Now.Liveness, news.Loop.LastStall.ID), fmt.Sprint(stall.ID, instrument.LiveStalled, stall.ID))
	expect(t, "a later reader's table", next[timeline.Table](openStream(t, server), "table").Ongoing[0].ID, stall.ID)
	expect(t, "beat", next[timeline.Tick](first, "tick").Beats[0].Beat, "S")

	from.change(func() {
		from.loops = []*instrument.Snapshot{{Identity: instrument.Identity{Loop: "b"}, Since: time.Now()}}
	})
	tick := next[timeline.Tick](first, "tick")
	for tick.Removed == nil {
		tick = next[timeline.Tick](first, "tick")
	}
	expect(t, "changes", fmt.Sprint(tick.Added[0].Loop, tick.Removed, tick.Over), fmt.Sprint("b", []string{a.Loop}, []string{stall.ID}))

	s.Close()
	if _, err := io.Copy(io.Discard, first); err != nil {
		t.Errorf("the stream did not end cleanly: %v", err)
	}
}

func TestASlowReaderIsDroppedAndHoldsUpNoOne(t *testing.T) {
	from := new(source)
	l := from.add("a", instrument.LiveRunning)
	s := start(t, from, Options{})
	server := listen(t, s)
	slow, quick := openStream(t, server), openStream(t, server)

	stall := stallOf(l, instrument.Ongoing, 101)
	stall.StackNote = strings.Repeat("x", 1<<20)
	for sent := 0; fetch[status](t, s, "/status").Drops["slow_stream_readers"] == 0; sent++ {
		if sent > 100 {
			t.Fatal("the reader that reads nothing is still served")
		}
		stall.DurationMS++
		from.Publish(stall)
		expect(t, "the quick reader's news", next[struct {
			Event struct {
				MS float64 `json:"duration_ms"`
			}
		}](quick, "event").Event.MS, stall.DurationMS)
	}
	next[timeline.Tick](quick, "tick")
	expect(t, "readers dropped", fetch[status](t, s, "/status").Drops["slow_stream_readers"], 1)
	if _, err := io.Copy(io.Discard, slow); err != nil && err != io.ErrUnexpectedEOF {
		t.Errorf("the slow reader's stream did not end: %v", err)
	}
}

func TestReadersAreLimited(t *testing.T) {
	s := start(t, new(source), Options{})
	var last *reader
	for range maxReaders {
		last = s.hub.join()
	}
	expect(t, "one too many", callAPI(s, "/stream").Code, http.StatusServiceUnavailable)
	s.hub.leave(last, false)
	next[timeline.Table](openStream(t, listen(t, s)), "table")
}

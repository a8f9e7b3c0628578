package top

import (
	"bufio"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

func loopNamed(service string, liveness instrument.Liveness) timeline.Loop {
	return timeline.Loop{Summary: instrument.Summary{Identity: instrument.Identity{Service: service, PID: 42, Runtime: "node"}, Liveness: liveness}}
}

func TestTable(t *testing.T) {
	now := time.Now()
	stalled, shared := loopNamed("api\x1b[2J\n", instrument.LiveStalled), loopNamed("proxy", instrument.LiveRunning)
	stalled.Pulse = timeline.Pulse{
		Now: &timeline.Vitals{Utilization: new(0.5), LagMS: new(340.0), PoolQueued: new(9), Starved: true}, Heartbeat: ".09S",
		LastStall: &timeline.Trouble{State: instrument.Ongoing, Start: now.Add(-2 * time.Second), DurationMS: 101, Cause: instrument.CauseIO},
	}
	want := `STATE    LOOP          PID  RUNTIME  LAST 15 S        UTIL  LAG P99  POOL       LAST STALL
stalled  api\x1b[2J\n  42   node                 ▁█!  50%   340 ms   9 starved  2.0 s io, going on
running  proxy         42   node                      -     -        -          -`
	if got := strings.Join(table([]timeline.Loop{stalled, shared}, now, false), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// agent lists one loop on each of two pages.
func agent(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		list := loopList{Loops: []timeline.Loop{loopNamed("page"+r.FormValue("cursor"), instrument.LiveStalled)}}
		if r.FormValue("cursor") == "0" {
			list.Next = "1"
		}
		if r.Header.Get("Authorization") != "Bearer local" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_ = json.NewEncoder(w).Encode(list)
	}))
	t.Cleanup(server.Close)
	return server
}

func localToken() (string, error) { return "local", nil }

func TestPrintsEveryPageOnceToAFile(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	server := agent(t)
	err = Run(t.Context(), Options{URL: server.Listener.Addr().String() + "/#/problems", LocalToken: localToken}, nil, out)
	if text, _ := os.ReadFile(out.Name()); err != nil || !strings.Contains(string(text), "page1") || strings.Contains(string(text), "\x1b") {
		t.Errorf("%v: %q", err, text)
	}

	closed := agent(t)
	closed.Close()
	for url, remedy := range map[string]string{server.URL: "set LOOPSCOPE_TOKEN", closed.URL: "start one with", "ftp://x": "write it like"} {
		if err := Run(t.Context(), Options{URL: url}, nil, out); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%s: got %v, want %q", url, err, remedy)
		}
	}
}

func TestTheLocalTokenIsForLoopbackOnly(t *testing.T) {
	for url, want := range map[string]string{"localhost:1": "local", "[::1]:1": "local", "ops.example:1": "", "192.0.2.1": ""} {
		if c, err := newClient(Options{URL: url, LocalToken: localToken}); err != nil || c.token != want {
			t.Errorf("%s: %+v, %v", url, c, err)
		}
	}
}

func TestRedrawsInATerminalUntilQ(t *testing.T) {
	terminal, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = terminal.Close() }()
	ended, url := make(chan error, 1), agent(t).URL
	go func() {
		ended <- errors.Join(Run(t.Context(), Options{URL: url, Token: "local"}, device, device), device.Close())
	}()
	screen := bufio.NewReader(terminal)
	await := func(text string, times int) {
		for seen := ""; strings.Count(seen, text) < times; {
			b, err := screen.ReadByte()
			if seen += string(rune(b)); err != nil {
				t.Fatalf("no %q in %q", text, seen)
			}
		}
	}
	await("stalled  page0", 2)
	_, _ = terminal.WriteString("q")
	await("\x1b[?1049l", 1)
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

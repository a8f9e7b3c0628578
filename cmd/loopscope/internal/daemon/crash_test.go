package daemon

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

var roomy = history.Limits{Age: time.Hour, Bytes: 100e6}

type storm struct{ instrument.Feed }

func (*storm) Loops() []*instrument.Snapshot { return nil }
func (*storm) Drops() map[string]uint64      { return nil }

// TestMain lets the test binary stand in for an agent that reports a stall every millisecond.
func TestMain(m *testing.M) {
	dir := os.Getenv("STORM_DATA_DIR")
	if dir == "" {
		os.Exit(m.Run())
	}
	site := must(Open(Config{Listen: "0", DataDir: dir, History: roomy, API: api.Options{Token: "token"}, Log: io.Discard}))
	fmt.Println(site.URL())
	source := new(storm)
	go func() {
		for now := range time.Tick(time.Millisecond) {
			source.Publish(instrument.Event{Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ended, Start: now, DurationMS: 2000})
		}
	}()
	panic(site.Serve(context.Background(), source, nil))
}

func TestEveryEventServedSurvivesAKill(t *testing.T) {
	dir, id := t.TempDir(), regexp.MustCompile(`"id":"(\w+)"`)
	var served []string
	for range 3 {
		agent := exec.CommandContext(t.Context(), os.Args[0])
		agent.Env, agent.SysProcAttr = append(os.Environ(), "STORM_DATA_DIR="+dir), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		output := bufio.NewReader(must(agent.StdoutPipe()))
		if err := agent.Start(); err != nil {
			t.Fatal(err)
		}
		request := must(http.NewRequest(http.MethodGet, strings.TrimSpace(must(output.ReadString('\n')))+"/api/v1/stream", nil))
		request.Header.Set("Authorization", "Bearer token")
		stream := must(http.DefaultClient.Do(request)).Body
		for lines, last := bufio.NewScanner(stream), len(served)+50; lines.Scan(); {
			if found := id.FindStringSubmatch(lines.Text()); found != nil {
				served = append(served, found[1])
			}
			if len(served) == last {
				_ = agent.Process.Kill() // and read on to the end
			}
		}
		_, _, _ = stream.Close(), agent.Process.Kill(), agent.Wait()
	}

	store := must(history.Open(filepath.Join(dir, historyFile), roomy))
	defer func() { _ = store.Close() }()
	if len(served) < 150 {
		t.Fatalf("only %d events were served", len(served))
	}
	for _, id := range served {
		if must(store.Event(t.Context(), id)) == nil {
			t.Errorf("event %s is lost", id)
		}
	}
}

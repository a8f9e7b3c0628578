package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// fullPipe returns the path of a FIFO that has no room, and that nothing reads.
func fullPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	for err == nil {
		_, err = syscall.Write(fd, make([]byte, 4096))
	}
	return path
}

// startInto starts loopscope with both of its streams going to a file.
func startInto(t *testing.T, path string, environment []string, arguments ...string) *rig.Process {
	cmd := rig.Command("sh", slices.Concat([]string{"-c", `exec "$@" >"$0" 2>&1`, path, rig.Binary(t)}, arguments)...)
	cmd.Env = append(cmd.Env, environment...)
	return rig.Start(t, cmd)
}

func TestStuckReaderHoldsUpNothing(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = free.Close()
	const token = "a-token-for-this-test"
	p, receiver, data := startPuppet(t), otlptest.Start(t), t.TempDir()
	report := filepath.Join(t.TempDir(), "report.jsonl")
	environment := []string{"LOOPSCOPE_TOKEN=" + token, "OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL, "OTEL_METRIC_EXPORT_INTERVAL=100"}
	flags := []string{"--pid", strconv.Itoa(p.pid), "--data-dir", data}
	agent := startInto(t, fullPipe(t), environment,
		slices.Concat([]string{"agent", "--max-loops", "2", "--json", report, "--listen", free.Addr().String()}, flags)...)
	rig.Eventually(t, "the loop's metrics", func() bool { return len(receiver.Points("eventloop.iterations")) > 0 })

	p.do("mob 3")
	rig.Eventually(t, "loops past the limit", func() bool {
		points := receiver.Points("loopscope.dropped", "loopscope.dropped.kind", "loops")
		return points[len(points)-1].Value > 0
	})
	p.do("sleep 400")
	var stall instrument.Event
	rig.Eventually(t, "the stall in the report", func() bool {
		for _, stall = range rig.ReadReport(t, report).Events {
			if stall.TID == p.pid && stall.State == instrument.Ended && stall.DurationMS >= 400 {
				return true
			}
		}
		return false
	})
	var served instrument.Event
	rig.AgentAt(t, "http://"+free.Addr().String(), token).Get("/api/v1/events/"+stall.ID, &served)

	began := time.Now()
	if status := agent.Stop(); status != 0 || time.Since(began) > 10*time.Second {
		t.Errorf("exit status %d after %v", status, time.Since(began))
	}
	if !slices.ContainsFunc(receiver.Spans("eventloop.stall"), func(s otlptest.Span) bool { return s.Attrs["eventloop.fault.id"] == stall.ID }) {
		t.Error("the stall has no span")
	}
	again := rig.Start(t, rig.Command("env", slices.Concat([]string{environment[0], rig.Binary(t), "agent", "--listen", "127.0.0.1:0"}, flags)...))
	rig.AgentAt(t, again.Await("listening on "), token).Get("/api/v1/events/"+stall.ID, &served) // from the history
}

func TestSignalEndsRunThoughItsReportIsNotRead(t *testing.T) {
	started := filepath.Join(t.TempDir(), "started")
	run := startInto(t, fullPipe(t), nil, "run", "--json", "-", "sh", "-c", `"$1" brief; : >"$0"; exec sleep 100`, started, puppetPath(t))
	rig.Eventually(t, "the command", func() bool { _, err := os.Stat(started); return err == nil })
	if status := run.Stop(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("exit status %d", status)
	}
}

// Node makes the pipe non-blocking, and fills it. It is read only after the three stalls.
func TestSlowReaderOfASharedPipeMissesNothing(t *testing.T) {
	const script = `
for (let i = 0; i < 2000; i++) console.log('x'.repeat(99));
for (const at of [100, 400, 700]) setTimeout(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200), at);
setTimeout(() => require('fs').writeFileSync(process.argv[1], ''), 1100);`
	pipe, stalled := filepath.Join(t.TempDir(), "pipe"), filepath.Join(t.TempDir(), "stalled")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	run := startInto(t, pipe, nil, "run", "--json", "-", "--", "node", "-e", script, stalled)
	reader, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close() //nolint:errcheck // only read
	rig.Eventually(t, "the stalls", func() bool { _, err := os.Stat(stalled); return err == nil })
	text, _ := io.ReadAll(reader)
	if status := run.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}

	// Node tears its own lines, and may write between the pieces of one that is over 4 KiB.
	text = []byte(strings.NewReplacer(strings.Repeat("x", 99)+"\n", "").Replace(string(text)))
	var verdicts, events int
	for line := range bytes.Lines(text) {
		line = bytes.TrimLeft(line, "x")
		var e instrument.Event
		if json.Unmarshal(line, &e) == nil && e.State == instrument.Ended && e.Syscall == "futex" {
			events++
		}
		if bytes.HasPrefix(line, []byte("loopscope: ")) && bytes.Contains(line, []byte("was stalled")) {
			verdicts++
		}
	}
	if verdicts < 3 || events != 3 {
		t.Errorf("%d verdicts and %d events in:\n%s", verdicts, events, text)
	}
}

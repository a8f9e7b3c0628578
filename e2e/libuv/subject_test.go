// Package libuv_test holds the agent's view of libuv against delays put into real programs.
package libuv_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// truth is what a subject has measured of itself. Times are in milliseconds.
type truth map[string]float64

// subject is a program in testdata, and the agent that watches it.
type subject struct {
	*rig.Process
	t     *testing.T
	agent *rig.Agent
}

// eachBuild runs a test on subject.c with the newest libuv, and with Debian's stripped 1.44.
func eachBuild(t *testing.T, test func(t *testing.T, program string)) {
	t.Run("1.52", func(t *testing.T) { test(t, newBuild(t)) })
	t.Run("stripped", func(t *testing.T) { test(t, rig.Compile(t, "testdata/subject.c", "-luv")) })
}

func newBuild(t *testing.T) string {
	prefix := rig.Tool(t, "libuv")
	return rig.Compile(t, "testdata/subject.c", "-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-luv")
}

// eachNode runs a test on the system's Node.js, and on the given releases.
func eachNode(t *testing.T, releases []string, test func(t *testing.T, node string)) {
	t.Run("system", func(t *testing.T) { test(t, "node") })
	for _, release := range releases {
		t.Run(release, func(t *testing.T) { test(t, rig.Tool(t, "node"+release+"/bin/node")) })
	}
}

func start(t *testing.T, command ...string) *subject {
	cmd := rig.Command(command[0], command[1:]...)
	cmd.Env = append(cmd.Env, "UV_THREADPOOL_SIZE=4", "UV_USE_IO_URING=0")
	s := &subject{Process: rig.Start(t, cmd), t: t}
	s.await("starting")
	return s
}

// watch starts the agent, and waits until it times both phases and jobs.
func (s *subject) watch(arguments ...string) *subject {
	s.attach(nil, arguments...).agent.AwaitLoop("the timing to begin", func(l instrument.Summary) bool {
		return l.PhaseShare > 0 && l.Pool != nil && l.Pool.Share > 0
	})
	return s
}

func (s *subject) attach(wrapper []string, arguments ...string) *subject {
	s.agent = rig.StartAgent(s.t, wrapper, append(arguments, "--pid", strconv.Itoa(s.PID()))...)
	return s
}

func (s *subject) do(command ...string) truth {
	s.t.Helper()
	s.Send(strings.Join(command, " "))
	return s.await(command[0])
}

func (s *subject) await(command string) (measured truth) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.Await("done "+command)), &measured); err != nil {
		s.t.Fatal(err)
	}
	return measured
}

// finish stops the agent, and returns its last word on the main loop and its whole report.
func (s *subject) finish() (instrument.Summary, rig.Report) {
	s.t.Helper()
	s.agent.Stop()
	report := s.agent.Report()
	i := slices.IndexFunc(report.Loops, func(l instrument.Summary) bool { return l.TID == l.PID })
	if i < 0 {
		s.t.Fatalf("no main loop among %+v", report.Loops)
	}
	return report.Loops[i], report
}

func fifo(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "slow.fifo")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if math.Abs(got-want) > share*want {
		t.Errorf("%s is %.1f, want %.1f within %.0f%%", what, got, want, 100*share)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

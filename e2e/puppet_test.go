// Package e2e tests the loopscope binary against real programs on the real kernel.
// The tests named TestKernel need only the puppet, and also run on the second kernel.
package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// puppet is testdata/puppet.c, or a program that answers as it does.
type puppet struct {
	*rig.Process
	t     *testing.T
	pid   int
	asked int
}

func puppetPath(t *testing.T) string { return rig.Compile(t, "testdata/puppet.c", "-pthread") }

func adopt(t *testing.T, process *rig.Process) *puppet {
	t.Helper()
	fields := strings.Fields(process.Await("ready "))
	pid, err := strconv.Atoi(fields[len(fields)-1])
	if err != nil {
		t.Fatal(err)
	}
	return &puppet{Process: process, t: t, pid: pid}
}

// startPuppet starts a puppet that nothing watches yet.
func startPuppet(t *testing.T) *puppet { return adopt(t, rig.Start(t, rig.Command(puppetPath(t)))) }

// runPuppet starts a puppet under "loopscope run".
func runPuppet(t *testing.T, flags ...string) (*rig.Loopscope, *puppet) {
	l := rig.StartLoopscope(t, nil, "run", append(flags, "--", puppetPath(t))...)
	return l, adopt(t, l.Process)
}

// truth is a fault as the program itself timed it.
type truth struct {
	start  time.Time
	length time.Duration
}

func (p *puppet) begin(command string) {
	p.asked++
	p.Send(command)
}

func (p *puppet) finish() truth {
	p.t.Helper()
	var start, length float64
	if _, err := fmt.Sscan(p.Await(fmt.Sprintf("done %d:", p.asked)), &start, &length); err != nil {
		p.t.Fatal(err)
	}
	return truth{time.UnixMicro(int64(start * 1e3)), instrument.FromMs(length)}
}

func (p *puppet) do(command string) truth {
	p.t.Helper()
	p.begin(command)
	return p.finish()
}

// end has the puppet exit, and returns the whole report of its run.
func end(t *testing.T, l *rig.Loopscope) rig.Report {
	t.Helper()
	l.Send("exit 0")
	if status := l.Wait(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	return l.Report()
}

// slack widens a tolerance where the processor is emulated.
func slack(d time.Duration) time.Duration {
	if rig.Guest() {
		return 10 * d
	}
	return d
}

// awaitStall waits for the end of the stall that a truth lies in, and checks its start and length.
func awaitStall(t *testing.T, l *rig.Loopscope, want truth) instrument.Event {
	t.Helper()
	middle := want.start.Add(want.length / 2)
	e := l.AwaitEvent("the stall's end", func(e instrument.Event) bool {
		return e.Type == instrument.Stall && e.State == instrument.Ended && e.Start.Before(middle) && e.Start.Add(e.Duration()).After(middle)
	})
	// The program cannot time how long it waited for a CPU just before and after.
	tolerance := slack(10*time.Millisecond) + instrument.FromMs(e.Breakdown[instrument.CausePreempted])
	if (e.Duration()-want.length).Abs() > tolerance || e.Start.Sub(want.start).Abs() > tolerance {
		t.Errorf("a stall of %s is reported as %s, starting %s off", want.length, e.Duration(), e.Start.Sub(want.start))
	}
	return e
}

func expectNoEvents(t *testing.T, r rig.Report) {
	t.Helper()
	for _, e := range r.Events {
		t.Errorf("false: %s", e.Summary)
	}
}

func onlyLoop(t *testing.T, r rig.Report) instrument.Summary {
	t.Helper()
	if len(r.Loops) != 1 {
		t.Fatalf("%d loops, want one: %+v", len(r.Loops), r.Loops)
	}
	return r.Loops[0]
}

func expectNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s is %g, want %g ± %g", what, got, want, tolerance)
	}
}

// cgroup is a control group of the test's own, in the hierarchy that has a controller.
type cgroup struct {
	t    *testing.T
	path string
	v1   bool
}

// newCgroup must be called before its members are started, so that they end before it is removed.
func newCgroup(t *testing.T, controller, name string) *cgroup {
	t.Helper()
	root := "/sys/fs/cgroup/" + controller
	_, err := os.Stat(root)
	g := &cgroup{t: t, v1: err == nil}
	if !g.v1 {
		root = filepath.Dir(root)
	}
	g.path = filepath.Join(root, fmt.Sprintf("loopscope-test-%d-%s", os.Getpid(), name))
	if err := os.Mkdir(g.path, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rig.Eventually(t, "the cgroup to empty", func() bool { return os.Remove(g.path) == nil }) })
	return g
}

// set writes the file that the group's version has for a setting.
func (g *cgroup) set(v1File, v1Value, v2File, v2Value string) {
	g.t.Helper()
	if g.v1 {
		v2File, v2Value = v1File, v1Value
	}
	if err := os.WriteFile(filepath.Join(g.path, v2File), []byte(v2Value), 0); err != nil {
		g.t.Fatal(err)
	}
}

func (g *cgroup) add(pid int) {
	g.set("cgroup.procs", strconv.Itoa(pid), "cgroup.procs", strconv.Itoa(pid))
}

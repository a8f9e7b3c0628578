package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func startEmbedder(t *testing.T) *rig.Process {
	program := filepath.Join(t.TempDir(), "embedder")
	if output, err := exec.Command("go", "build", "-o", program, "./testdata/embedded").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	p := rig.Start(t, rig.Command(program))
	p.Await("ready")
	return p
}

func named(thread string, liveness ...instrument.Liveness) func(instrument.Summary) bool {
	return func(s instrument.Summary) bool {
		return s.Thread == thread && (len(liveness) == 0 || slices.Contains(liveness, s.Liveness))
	}
}

func TestEmbeddedLoopsAppearOnceAndExactly(t *testing.T) {
	p := startEmbedder(t)
	a := rig.StartAgent(t, nil, "--pid", strconv.Itoa(p.PID()))
	a.AwaitLoop("the first loop", named("first"))
	a.AwaitLoop("the second loop", named("second"))
	if loops := a.Loops(); len(loops) != 2 || loops[0].Runtime != instrument.RuntimeEmbedded || loops[0].Service != "embedder" {
		t.Errorf("listed: %+v", loops)
	}

	p.Send("nap")
	stall := a.AwaitEvent("the stall's end", func(e instrument.Event) bool { return e.State == instrument.Ended && e.DurationMS >= 400 })
	if culprit := stall.Culprit(); stall.PID != p.PID() || stall.Phase != instrument.Timers || stall.Cause != instrument.CauseSleep || culprit == nil || culprit.Function != "main.nap" {
		t.Errorf("the stall: %s", stall.Summary)
	}
	p.Send("starve")
	a.AwaitEvent("a starved pool", func(e instrument.Event) bool { return e.Type == instrument.PoolStarved && e.MaxQueued > 0 })
	first := a.AwaitLoop("the pool's jobs", func(s instrument.Summary) bool {
		return s.Thread == "first" && s.Pool != nil && s.Pool.Jobs[instrument.JobWork].Running != nil && s.Pool.Jobs[instrument.JobWork].Running.Count == 5
	})
	if timers := first.Phases[instrument.Timers]; timers.Callbacks != 1 || timers.Estimated || timers.TotalMS < 400 || first.Pool.Threads != 4 {
		t.Errorf("timers %+v, pool %+v", timers, first.Pool)
	}
	if naps := slices.DeleteFunc(a.Report().Latest(instrument.Stall), func(e instrument.Event) bool { return e.Phase != instrument.Timers }); len(naps) != 1 {
		t.Errorf("one nap was reported as %+v", naps)
	}

	p.Send("close")
	a.AwaitLoop("a closed loop", named("second", instrument.LiveExited))
	p.Send("hang")
	hang := a.AwaitEvent("a hang", ongoing(instrument.CauseLock))
	p.Signal(syscall.SIGKILL)
	a.AwaitEvent("its end with the process", func(e instrument.Event) bool { return e.ID == hang.ID && e.State == instrument.Ended })
	a.AwaitLoop("a killed loop", named("first", instrument.LiveExited))
}

func TestFrozenEmbeddedLoopsAreStalled(t *testing.T) {
	freezer := newCgroup(t, "freezer", "embedded")
	p := startEmbedder(t)
	freezer.add(p.PID())
	thaw := func() { freezer.set("freezer.state", "THAWED", "cgroup.freeze", "0") }
	t.Cleanup(thaw)
	a := rig.StartAgent(t, nil, "--pid", strconv.Itoa(p.PID()))
	p.Send("tick") // the first loop has timers, and the second waits for ever

	seen := map[string]bool{}
	for _, way := range [][2]func(){
		{func() { p.Signal(syscall.SIGSTOP) }, func() { p.Signal(syscall.SIGCONT) }},
		{func() { freezer.set("freezer.state", "FROZEN", "cgroup.freeze", "1") }, thaw},
	} {
		for _, thread := range []string{"first", "second"} {
			a.AwaitLoop("a healthy loop", named(thread, instrument.LiveIdle, instrument.LiveRunning))
		}
		way[0]()
		var stalls []instrument.Event
		for _, thread := range []string{"first", "second"} {
			a.AwaitLoop("a frozen loop", named(thread, instrument.LiveStalled))
			stalls = append(stalls, a.AwaitEvent("its stall", func(e instrument.Event) bool {
				return ongoing(instrument.CauseStopped)(e) && e.Thread == thread && !seen[e.ID]
			}))
		}
		way[1]()
		for _, stall := range stalls {
			seen[stall.ID] = true
			a.AwaitEvent("its end", func(e instrument.Event) bool {
				return e.ID == stall.ID && e.State == instrument.Ended && e.Cause == instrument.CauseStopped
			})
		}
	}
}

func TestEmbeddedLoopThatHungBeforeTheWatching(t *testing.T) {
	p := startEmbedder(t)
	p.Send("hang")
	earlier := watch(t, p.PID())
	hang := earlier.AwaitEvent("the hang", ongoing(instrument.CauseLock))
	earlier.Stop()
	p.Signal(syscall.SIGSTOP)
	defer p.Signal(syscall.SIGCONT)
	age := time.Since(hang.Start)

	l := watch(t, p.PID())
	if again := l.AwaitEvent("the same hang", ongoing(instrument.CauseLock)); again.Duration() < age || again.Culprit() == nil {
		t.Errorf("after %v: %s", age, again.Summary)
	}
	if frozen := l.AwaitEvent("the other loop", ongoing(instrument.CauseStopped)); !frozen.BeganBeforeAttach {
		t.Errorf("frozen before the watching: %s", frozen.Summary)
	}
}

func TestEmbeddedLoopsFollowTheAgentsThreshold(t *testing.T) {
	p := startEmbedder(t)
	strict := rig.StartAgent(t, nil, "--pid", strconv.Itoa(p.PID()), "--threshold", "20ms")
	lenient := rig.StartAgent(t, nil, "--pid", strconv.Itoa(p.PID()), "--threshold", "600ms")
	strict.AwaitLoop("the loop", named("first"))
	lenient.AwaitLoop("the loop", named("first"))

	p.Send("blink") // too short for the loop's own watchdog
	strict.AwaitEvent("a short stall", func(e instrument.Event) bool {
		return e.State == instrument.Ended && e.Phase == instrument.Timers && e.DurationMS > 20
	})
	p.Send("hang")
	hang := lenient.AwaitEvent("the hang", ongoing(instrument.CauseLock))
	if hang.DurationMS <= 600 || !strings.Contains(hang.Summary, "main.go") {
		t.Errorf("the hang: %s", hang.Summary)
	}
}

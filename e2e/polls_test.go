package e2e

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// expectOneStall runs a program that tells of one stall, and holds the whole report against that.
func expectOneStall(t *testing.T, culprit string, program ...string) instrument.Summary {
	t.Helper()
	l, p := runScript(t, program...)
	p.asked++
	want := p.finish()
	l.Wait()
	r := l.Report()
	stalls := r.Latest(instrument.Stall)
	if len(stalls) != 1 {
		t.Fatalf("%d stalls, want one:\n%s", len(stalls), l.Output())
	}
	e := stalls[0]
	tolerance := want.length/20 + instrument.FromMs(e.Breakdown[instrument.CausePreempted])
	if (e.Duration()-want.length).Abs() > tolerance || e.Start.Sub(want.start).Abs() > tolerance {
		t.Errorf("a stall of %s, reported %s off: %s", want.length, e.Start.Sub(want.start), e.Summary)
	}
	isCulprit := func(f instrument.Frame) bool { return f.Function == culprit && f.Line > 0 }
	if !slices.ContainsFunc(e.Stack, isCulprit) || r.Events[0].State != instrument.Ongoing {
		t.Errorf("want %s, and a report while it goes on:\n%s", culprit, l.Output())
	}
	return onlyLoop(t, r)
}

func onOldestAndNewestNode(t *testing.T, test func(t *testing.T, node string)) {
	for _, release := range []string{"node20", "node26"} {
		t.Run(release, func(t *testing.T) { test(t, rig.Tool(t, release+"/bin/node")) })
	}
}

func TestPollFromACallbackIsNoTurn(t *testing.T) {
	loop := expectOneStall(t, "wait_in_callback", rig.Compile(t, "testdata/polls/reenter.c", "-luv"), "nested")
	if loop.Stretches.MaxMS < 600 || loop.Stretches.TotalMS > loop.Stretches.MaxMS+100 {
		t.Errorf("the stall is not counted once and whole: %+v", loop.Stretches)
	}
	addon := rig.Compile(t, "testdata/polls/turn.c", "-shared", "-fPIC", "-I"+rig.Tool(t, "node20/include/node"))
	onOldestAndNewestNode(t, func(t *testing.T, node string) {
		expectOneStall(t, "waitForTimer", node, "testdata/polls/callbacks.cjs", "deasync", addon)
	})
}

func TestLoopRunFromDeeperGoesOnTurning(t *testing.T) {
	loop := expectOneStall(t, "sleep_in_callback", rig.Compile(t, "testdata/polls/reenter.c", "-luv"), "deeper")
	if loop.Iterations < 20 || loop.Stretches.TotalMS > loop.Stretches.MaxMS+100 {
		t.Errorf("%d iterations, with stretches %+v", loop.Iterations, loop.Stretches)
	}
}

func TestRedisScriptIsOneStallAndLoadingIsNone(t *testing.T) {
	folder := t.TempDir()
	socket := filepath.Join(folder, "redis.sock")
	server := rig.Start(t, rig.Command("redis-server", "--port", "0", "--unixsocket", socket, "--dir", folder, "--save", "",
		"--enable-debug-command", "yes", "--busy-reply-threshold", "200", "--key-load-delay", "1000", "--loading-process-events-interval-bytes", "1024"))
	server.Await("Server initialized")
	ask := func(command ...string) { rig.Output(t, append([]string{"redis-cli", "-s", socket}, command...)...) }
	l := watch(t, server.PID())
	l.Await("redis")

	ask("debug", "populate", "400", "key", "1000")
	ask("config", "set", "rdbcompression", "no")
	ask("debug", "reload")
	ask("eval", `local function now() local t = redis.call('time') return t[1] * 1000 + t[2] / 1000 end
		local stop = now() + 700 while now() < stop do end`, "0")
	e := l.AwaitEvent("the script's end", func(e instrument.Event) bool { return e.State == instrument.Ended })
	l.Stop()
	tolerance := 10*time.Millisecond + instrument.FromMs(e.Breakdown[instrument.CausePreempted])
	if (e.Duration()-700*time.Millisecond).Abs() > tolerance || len(l.Report().Latest(instrument.Stall)) != 1 {
		t.Errorf("want one stall of 700 ms:\n%s", l.Output())
	}
}

func TestCallbackOutsideThePollsIsInTheLoop(t *testing.T) {
	onOldestAndNewestNode(t, func(t *testing.T, node string) {
		for kind, culprit := range map[string]string{"test": "timed", "timer": "hold", "child": "timed", "afterChild": "hold", "beforeExit": "hold"} {
			t.Run(kind, func(t *testing.T) { expectOneStall(t, culprit, node, "testdata/polls/callbacks.cjs", kind) })
		}
		t.Run("module", func(t *testing.T) { expectOneStall(t, "first", node, "testdata/polls/module.mjs", "none") })
	})
	for _, run := range []string{"once", "again"} {
		t.Run("uvloop "+run, func(t *testing.T) {
			expectOneStall(t, "first", rig.Tool(t, "python3.13/bin/python"), "testdata/polls/first.py", run)
		})
	}
}

func TestScriptThatNeverPollsRaisesNothing(t *testing.T) {
	r, _ := rig.Run(t, "node", "testdata/polls/callbacks.cjs", "none")
	expectNoEvents(t, r)
}

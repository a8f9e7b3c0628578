package stacks

import (
	"slices"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func TestLibuvStalls(t *testing.T) {
	p := admit(t, source("stalls.c"), rig.Compile(t, source("stalls.c"), "-fomit-frame-pointer", "-luv"))
	p.diagnose(t,
		diagnosis{function: "compact_log", cause: cpu},
		diagnosis{function: "update_table", cause: lock, syscall: "futex"},
		diagnosis{function: "run_hook", cause: child},
	)
	p.expectManyCallbacks(t, "compact_log", "many_timers")
	p.expectQuietEnd(t, "stop 0")
}

func TestRedisCommand(t *testing.T) {
	dir := t.TempDir()
	l := rig.StartLoopscope(t, nil, "run", "--", "redis-server",
		"--port", "0", "--dir", dir, "--unixsocket", dir+"/s", "--save", "", "--enable-debug-command", "yes")
	rig.Eventually(t, "Redis to answer", func() bool { return rig.Command("redis-cli", "-s", dir+"/s", "ping").Run() == nil })
	if err := rig.Command("redis-cli", "-s", dir+"/s", "debug", "sleep", "0.25").Run(); err != nil {
		t.Fatal(err)
	}
	e := l.AwaitEvent("the stall's end", func(e instrument.Event) bool { return e.State == instrument.Ended && e.Cause == sleep })
	i := slices.IndexFunc(e.Stack, func(f instrument.Frame) bool { return f.Function == "main" })
	if blamed := e.Culprit(); blamed == nil || blamed.Function != "debugCommand" || blamed.BuildID == "" || i < 0 || e.Stack[i].User {
		t.Errorf("%q; the stack is %v", e.Summary, e.Stack)
	}
}

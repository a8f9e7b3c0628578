package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func watch(t *testing.T, pid int, flags ...string) *rig.Loopscope {
	t.Helper()
	l := rig.StartLoopscope(t, nil, "watch", append(flags, "--pid", strconv.Itoa(pid))...)
	l.Await("watching")
	return l
}

func TestKernelPollsAreCounted(t *testing.T) {
	for _, flags := range [][]string{nil, {"--tracepoints"}} {
		l, p := runPuppet(t, flags...)
		p.do("turns 20")
		loop := onlyLoop(t, end(t, l))

		// Besides 20 polls of each of four kinds, one is interrupted and two read the commands.
		poll := loop.Poll
		got := []uint64{loop.Iterations, poll.Zero, poll.Finite, poll.Infinite, poll.ByEvent, poll.ByTimeout, poll.BySignal, poll.Lateness.Count}
		if want := []uint64{83, 20, 40, 23, 22, 60, 1, 40}; !slices.Equal(got, want) {
			t.Errorf("counts %v, want %v", got, want)
		}
		expectNear(t, "events per wake-up", loop.EventsPerWakeup, (20*3+2)/22.0, 0.001)
		expectNear(t, "the timeouts asked for", poll.Asked.TotalMS, 40*7, 0.001)
		expectNear(t, "their median", poll.Asked.P50MS, 7, 7*0.05)
		if late := poll.Lateness.P50MS; late <= 0 || late > instrument.Ms(slack(3*time.Millisecond)) {
			t.Errorf("timeouts are %g ms late", late)
		}
	}
}

func TestKernelUtilization(t *testing.T) {
	l, p := runPuppet(t)
	p.do("duty 1500")
	loop := onlyLoop(t, end(t, l))
	tolerance := slack(time.Millisecond).Seconds() * 1e3
	expectNear(t, "time on the CPU in a turn", loop.Spent[instrument.CauseCPU]/float64(loop.Iterations), 5, tolerance/2)
	expectNear(t, "the median stretch", loop.Stretches.P50MS, 5, tolerance/2+2*loop.Spent[instrument.CausePreempted]/float64(loop.Iterations))
	expectNear(t, "utilization", *loop.Utilization, 0.25, 0.03*tolerance+loop.Spent[instrument.CausePreempted]/1500)
}

func TestKernelHealthyLoopsRaiseNothing(t *testing.T) {
	l, p := runPuppet(t, "--threshold", slack(100*time.Millisecond).String())
	long := strconv.Itoa(int(slack(200 * time.Millisecond).Milliseconds()))
	for _, command := range []string{"busy 1500", "chatter 1500", "doze 1500", "thread 0", "move 1", "reopen " + long, "closed " + long, "move 1"} {
		p.do(command)
	}
	time.Sleep(slack(200 * time.Millisecond)) // asleep in the new poller, with the old one open
	expectNoEvents(t, end(t, l))
}

func TestKernelSharedPollerClaimsNoStall(t *testing.T) {
	l, p := runPuppet(t)
	p.do("share 200")
	time.Sleep(time.Second + slack(100*time.Millisecond))
	r := end(t, l)
	expectNoEvents(t, r)
	i := slices.IndexFunc(r.Loops, func(loop instrument.Summary) bool { return loop.SharedPoller })
	if i < 0 || r.Loops[i].Iterations != 6 || r.Loops[i].Utilization != nil || len(r.Loops) != 2 {
		t.Errorf("%+v", r.Loops)
	}
}

func TestKernelLoopsInThreadsChildrenAndNewPrograms(t *testing.T) {
	l, p := runPuppet(t)
	ended := func(e instrument.Event) bool { return e.State == instrument.Ended && e.Cause == instrument.CauseSleep }
	p.do("thread 300")
	l.AwaitEvent("a thread's stall", func(e instrument.Event) bool { return ended(e) && e.PID == p.pid && e.TID != e.PID && e.Thread != "" })
	p.do("fork 300")
	l.AwaitEvent("a child's stall", func(e instrument.Event) bool { return ended(e) && e.PID != p.pid && e.Service == "puppet" })

	p.Send("exec 0")
	p.Await("ready reborn")
	p.Send("sleep 300")
	l.AwaitEvent("a stall under the new name", func(e instrument.Event) bool { return ended(e) && e.PID == p.pid && e.Service == "reborn" })
	if r := end(t, l); len(r.Loops) != 4 || len(r.Latest(instrument.Stall)) != 3 {
		t.Errorf("%d loops and %d stalls, want 4 and 3", len(r.Loops), len(r.Latest(instrument.Stall)))
	}
}

func TestKernelOnlyChosenProcessesAreWatched(t *testing.T) {
	chosen, other := startPuppet(t), startPuppet(t)
	chosen.do("crowd 2")
	l := watch(t, chosen.pid)
	other.do("sleep 300")
	awaitStall(t, l, chosen.do("sleep 300"))

	chosen.Send("exit 0")
	if status := l.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	r := l.Report()
	if len(r.Loops) != 3 || len(r.Latest(instrument.Stall)) != 1 || slices.ContainsFunc(r.Loops, func(s instrument.Summary) bool { return s.PID == other.pid }) {
		t.Errorf("%+v", r)
	}
}

func TestKernelIdleLoopIsFoundWithoutASyscall(t *testing.T) {
	p := startPuppet(t)
	p.do("cpu 1")
	l := watch(t, p.pid)
	l.Await("is idle")
	l.Stop()
	if loop := onlyLoop(t, l.Report()); loop.Liveness != instrument.LiveIdle || loop.Iterations != 0 || *loop.Utilization != 0 {
		t.Errorf("%+v", loop)
	}
}

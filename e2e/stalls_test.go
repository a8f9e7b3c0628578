package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func ongoing(cause instrument.Cause) func(instrument.Event) bool {
	return func(e instrument.Event) bool { return e.State == instrument.Ongoing && e.Cause == cause }
}

func TestKernelStallsHaveTheirLengthAndCause(t *testing.T) {
	for _, flags := range [][]string{nil, {"--tracepoints"}} {
		l, p := runPuppet(t, flags...)
		// Where they share a CPU, the agent's own work must not become the stall's cause.
		if err := unix.Setpriority(unix.PRIO_PROCESS, p.pid, -10); err != nil {
			t.Fatal(err)
		}
		cases := []struct {
			command, syscall string
			cause            instrument.Cause
		}{
			{"cpu 1000", "", instrument.CauseCPU},
			{"sleep 400", "clock_nanosleep", instrument.CauseSleep},
			{"read 400", "read", instrument.CauseIO},
			{"lock 400", "futex", instrument.CauseLock},
			{"child 400", "wait4", instrument.CauseChild},
			{"nested 400", "epoll_", instrument.CauseIO},
		}
		var noticed []time.Duration
		for _, c := range cases {
			e := awaitStall(t, l, p.do(c.command))
			if e.Cause != c.cause || len(e.Syscall) < len(c.syscall) || e.Syscall[:len(c.syscall)] != c.syscall {
				t.Errorf("%s: cause %s in %q, want %s in %q", c.command, e.Cause, e.Syscall, c.cause, c.syscall)
			}
			var sum float64
			for _, ms := range e.Breakdown {
				sum += ms
			}
			expectNear(t, c.command+": the breakdown's sum", sum, e.DurationMS, 1)
			first := l.AwaitEvent("its first report", func(first instrument.Event) bool { return first.ID == e.ID })
			noticed = append(noticed, first.Time.Sub(first.Start)-instrument.DefaultThreshold)
		}
		// The median, so that one hiccup of the machine is no failure.
		if slices.Sort(noticed); noticed[0] < 0 || noticed[len(noticed)/2] > slack(50*time.Millisecond) {
			t.Errorf("first reported %v after the threshold", noticed)
		}
		p.do("sleep 40")

		r := end(t, l)
		loop := onlyLoop(t, r)
		if stalls := r.Latest(instrument.Stall); len(stalls) != len(cases) || loop.Stalls[instrument.CauseIO] != 2 {
			t.Errorf("%d stalls, counted as %v, want %d", len(stalls), loop.Stalls, len(cases))
		}
		expectNear(t, "time blocked in read", loop.Blocked["read"], 400, instrument.Ms(slack(20*time.Millisecond)))
		expectNear(t, "time blocked in sleep", loop.Blocked["clock_nanosleep"], 440, instrument.Ms(slack(20*time.Millisecond)))
	}
}

func TestKernelStoppedLoopIsStalled(t *testing.T) {
	freezer := newCgroup(t, "freezer", "freezer")
	l, p := runPuppet(t)
	freezer.add(p.pid)
	signal := func(s syscall.Signal) func() {
		return func() {
			if err := syscall.Kill(p.pid, s); err != nil {
				t.Fatal(err)
			}
		}
	}
	thaw := func() { freezer.set("freezer.state", "THAWED", "cgroup.freeze", "0") }
	t.Cleanup(thaw)
	for _, way := range [][2]func(){
		{signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
		{func() { freezer.set("freezer.state", "FROZEN", "cgroup.freeze", "1") }, thaw},
	} {
		p.do("cpu 1")
		start := time.Now()
		way[0]()
		stall := l.AwaitEvent("a stopped loop", func(e instrument.Event) bool {
			return ongoing(instrument.CauseStopped)(e) && e.Time.After(start)
		})
		way[1]()
		l.AwaitEvent("its end", func(e instrument.Event) bool { return e.ID == stall.ID && e.State == instrument.Ended })
	}
}

func TestKernelThrottledLoopBlamesTheQuota(t *testing.T) {
	quota := newCgroup(t, "cpu", "quota")
	l, p := runPuppet(t)
	quota.set("cpu.cfs_quota_us", "10000", "cpu.max", "10000")
	quota.add(p.pid)
	p.do("work 60")
	e := l.AwaitEvent("the stall's end", func(e instrument.Event) bool { return e.State == instrument.Ended && e.DurationMS > 300 })
	if e.Cause != instrument.CauseThrottled || e.Culprit() != nil && !rig.Guest() {
		t.Errorf("%s: %v", e.Summary, e.Breakdown)
	}
	expectNear(t, "time on the CPU", e.Breakdown[instrument.CauseCPU], 60, instrument.Ms(slack(30*time.Millisecond)))
}

func TestKernelWokenLoopWithoutCPUShowsLag(t *testing.T) {
	l, p := runPuppet(t)
	hog := startPuppet(t)
	var core unix.CPUSet
	core.Set(0)
	for pid, attributes := range map[int]*unix.SchedAttr{p.pid: {}, hog.pid: {Policy: unix.SCHED_FIFO, Priority: 1}} {
		if err := unix.SchedSetaffinity(pid, &core); err != nil {
			t.Fatal(err)
		}
		if err := unix.SchedSetAttr(pid, attributes, 0); err != nil {
			t.Fatal(err)
		}
	}
	// The loop turns every 20 ms by itself, so it is woken while the hog has the core.
	p.begin("duty 1500")
	hog.do("cpu 700")
	p.finish()

	r := end(t, l)
	loop := onlyLoop(t, r)
	if !slices.ContainsFunc(r.Events, func(e instrument.Event) bool { return e.Cause == instrument.CausePreempted }) {
		t.Errorf("no stall for want of a CPU in %+v", r.Events)
	}
	if loop.Lag.P99MS < 300 || loop.Spent[instrument.CausePreempted] < 300 {
		t.Errorf("lag %+v, breakdown %v", loop.Lag, loop.Spent)
	}
}

func TestKernelSpin(t *testing.T) {
	l, p := runPuppet(t)
	spin := p.do("spin 2500")
	if rig.Guest() { // an emulated turn takes too long to count as empty, but is no stall either
		if stalls := end(t, l).Latest(instrument.Stall); len(stalls) > 0 {
			t.Error(stalls[0].Summary)
		}
		return
	}
	e := l.AwaitEvent("the spin's end", func(e instrument.Event) bool { return e.Type == instrument.Spin && e.State == instrument.Ended })
	expectNear(t, "the spin's length", e.DurationMS, instrument.Ms(spin.length), 200)
	// It is told as it is noticed, when it is twice as long, and as it ends.
	if r := end(t, l); len(r.Events) != 3 || len(r.Latest(instrument.Spin)) != 1 || r.Events[0].State != instrument.Ongoing || r.Events[0].DurationMS > 1300 {
		t.Errorf("%+v", r.Events)
	}
}

func TestKernelHungBeforeWatching(t *testing.T) {
	for command, cause := range map[string]instrument.Cause{"cpu 60000": instrument.CauseCPU, "lock 60000": instrument.CauseLock} {
		p := startPuppet(t)
		p.begin(command)
		l := watch(t, p.pid)
		l.AwaitEvent("the hang", ongoing(cause))
		if status := l.Stop(); status != 0 {
			t.Errorf("exit status %d", status)
		}
		r := l.Report()
		if stalls := r.Latest(instrument.Stall); len(stalls) != 1 || !stalls[0].BeganBeforeAttach || stalls[0].State != instrument.Ongoing {
			t.Errorf("%+v", stalls)
		}
		if loop := onlyLoop(t, r); loop.Liveness != instrument.LiveStalled || *loop.Utilization != 1 {
			t.Errorf("%s at utilization %g", loop.Liveness, *loop.Utilization)
		}
		p.Signal(syscall.SIGKILL)
	}
}

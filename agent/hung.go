package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/probes"
)

// turnWithin is how long a loop that is turning gets to show itself, before the search for hung ones.
const turnWithin = 20 * time.Millisecond

// searchHung looks for loops that were hung before their processes were watched. It goes on in
// the background, since reading a hung process can hang too.
func (a *Agent) searchHung(pids []int) {
	time.AfterFunc(turnWithin, func() {
		for _, pid := range pids {
			a.stackReaders.start(func() {
				if a.stopping.Err() == nil {
					hung := a.hungThreads(pid)
					a.locked(func() { a.adoptHung(hung) })
				}
			})
		}
	})
}

// adoptHung has the probes take threads for loops, each on a poller. It needs the agent's lock.
func (a *Agent) adoptHung(pollers map[int]int) {
	if len(pollers) > 0 {
		a.spawn(func() { a.scan(probes.Orders{Hung: pollers}) })
	}
}

// hungThreads returns the threads of a process that run a loop and have not been seen to poll,
// each with a poller that nobody has been seen to use.
func (a *Agent) hungThreads(pid int) map[int]int {
	host := a.host.Process(proc.Process{PID: pid})
	pollers := host.Pollers()
	if len(pollers) == 0 {
		return nil
	}
	threads := host.Threads()
	alone := len(threads) == 1
	a.locked(func() {
		for _, f := range a.followers {
			if f.loop.Program.PID == pid {
				fd := f.loop.Pulse(0).FD
				pollers = slices.DeleteFunc(pollers, func(candidate int) bool { return candidate == fd })
				threads = slices.DeleteFunc(threads, func(tid int) bool { return tid == f.loop.TID })
			}
		}
	})
	if len(pollers) == 0 || len(threads) == 0 {
		return nil
	}
	who := host.Identify(host.Name())
	traits := who.Runtime.Traits()
	if a.options.treat(&who.Identity, traits.Design) != reported {
		return nil
	}

	// Where no stack says so, the main thread is taken for a loop only if it must be one.
	poller, byHand := slices.Max(pollers), traits.ShowsLoopFrame && allPolledByHand(host, who, pollers)
	byDesign := traits.Design == facts.EventLoop && !byHand && (alone || traits.LoopsOnMainThread)
	byChoice := alone && slices.Contains(a.options.PIDs, pid) && host.PollerInUse(poller)

	stacks := host.Stacks(who)
	defer stacks.Close() //nolint:errcheck // only read
	hung := map[int]int{}
	for _, tid := range threads {
		mustBeLoop := tid == pid && (byDesign || byChoice)
		if !mustBeLoop && !traits.ShowsLoopFrame {
			continue
		}
		sample := sampler.ObserveOnce(stacks, tid)
		// Another kind of loop may have the poller inside it.
		isLoop := mustBeLoop && !slices.Contains([]string{"poll", "ppoll", "select", "pselect6"}, sample.Syscall)
		place := sample.Place
		if place.Inheritable && host.Forked() {
			place = facts.Place{}
		}
		if place.Known && (place.Loops > 0 || traits.ShowsLoopFrame && !byHand) {
			isLoop = place.Loops > 0 && !place.Housekeeping
		}
		if isLoop {
			hung[tid] = poller
		}
	}
	return hung
}

// allPolledByHand reports whether there are pollers, and none of them is the runtime's own.
func allPolledByHand(host hostProcess, who *runtimes.Process, pollers []int) bool {
	return len(pollers) > 0 && !slices.ContainsFunc(pollers, func(fd int) bool { return !host.PollsByHand(who, fd) })
}

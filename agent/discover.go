package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/explain"
	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/probes"
)

const (
	// cgroupPoll is how often the chosen cgroups are read for newcomers.
	cgroupPoll = 250 * time.Millisecond
	// turnWithin is how long a loop that is turning gets to show itself, before the search for hung ones.
	turnWithin = 20 * time.Millisecond
)

// discover finds the loops that make no syscall. The probes find all others by themselves.
func (a *Agent) discover() {
	a.searchHung(a.scan(probes.Orders{Families: a.options.PIDs}))

	var poll <-chan time.Time
	var members map[int]bool
	if len(a.options.Cgroups) > 0 {
		poll, members = time.Tick(cgroupPoll), a.chooseNewcomers(nil)
	}
	for {
		select {
		case <-a.stopping.Done():
			return
		case <-poll:
			members = a.chooseNewcomers(members)
		case <-a.rescan:
			a.scan(probes.Orders{})
		}
	}
}

// scanSoon asks for a scan, to find a thread again that was released while asleep in its poller.
func (a *Agent) scanSoon() {
	select {
	case a.rescan <- struct{}{}:
	default:
	}
}

func (a *Agent) scan(orders probes.Orders) []int {
	pids, err := a.probes.Scan(orders)
	if err != nil {
		a.options.Log.Error("idle and hung loops may be missed", "error", err)
	}
	return pids
}

func (a *Agent) chooseNewcomers(before map[int]bool) map[int]bool {
	members, err := a.options.members()
	if err != nil && before == nil {
		a.options.Log.Error("part of a cgroup cannot be read", "error", err)
	}
	var newcomers []int
	for pid := range members {
		if !before[pid] {
			newcomers = append(newcomers, pid)
		}
	}
	for part := range slices.Chunk(newcomers, probes.MaxOrders) {
		a.scan(probes.Orders{Processes: part})
	}
	a.searchHung(newcomers)
	return members
}

// searchHung looks for loops that were hung before their processes were watched. It goes on in
// the background, since reading a hung process can hang too.
func (a *Agent) searchHung(pids []int) {
	time.AfterFunc(turnWithin, func() {
		for _, pid := range pids {
			a.placing <- struct{}{}
			go func() {
				defer func() { <-a.placing }()
				if a.stopping.Err() == nil {
					a.adoptHung(a.hungThreads(pid))
				}
			}()
		}
	})
}

func (a *Agent) adoptHung(threads map[int]int) {
	if len(threads) > 0 {
		a.locked(func() { a.spawn(func() { a.scan(probes.Orders{Hung: threads}) }) })
	}
}

// hungThreads returns the threads of a process that run a loop and have not been seen to poll,
// each with a poller that nobody has been seen to use.
func (a *Agent) hungThreads(pid int) map[int]int {
	pollers := identity.Pollers(pid)
	if len(pollers) == 0 {
		return nil
	}
	threads := identity.Threads(pid)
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
	who := identity.Read(pid, 0, identity.Name(pid))
	if a.options.treat(who) != reported {
		return nil
	}

	// Where no stack says so, only a thread that must be the loop is taken for it.
	poller := slices.Max(pollers)
	framed := slices.ContainsFunc(pollers, who.Framed)
	evident := who.Runtime.Design == identity.EventLoop && framed == who.Runtime.Framed && (alone || who.Runtime == identity.Node || who.Runtime == identity.Redis) ||
		alone && slices.Contains(a.options.PIDs, pid) && identity.PollerInUse(pid, poller)

	hung := map[int]int{}
	target, err := a.unwinder.Open(pid)
	if err == nil {
		defer target.Close() //nolint:errcheck // only read
	}
	for _, tid := range threads {
		var place explain.Place
		var watchesPoller bool
		if err == nil && (who.Runtime.Framed || tid == pid && evident) {
			sample, _ := sampleOnce(target, tid)
			place, watchesPoller = explain.Locate(sample), waitsIn(sample, "poll", "ppoll", "select", "pselect6")
		}
		switch {
		case place.Known && (framed || place.Loops > 0):
			if place.Loops > 0 && !place.Housekeeping {
				hung[tid] = poller
			}
		case tid == pid && evident && !watchesPoller: // else another kind of loop may have the poller inside it
			hung[tid] = poller
		}
	}
	return hung
}

package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/probes"
)

// cgroupPoll is how often the chosen cgroups are read for newcomers.
const cgroupPoll = 250 * time.Millisecond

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
	pids, err := a.kernel.Scan(orders)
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

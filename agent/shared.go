package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/instrument"
)

// sharedPoller is a poller that a process's threads take turns at. A thread that does not come
// back to it is no stall, so all that is known is whether somebody polls. It needs the agent's lock.
type sharedPoller struct {
	process *process
	counts  pollCounts
	id      string
	since   time.Time
	judge   instrument.Judge
	// polls, wakeups and events are what the threads had counted in slots of their own.
	polls, wakeups, events uint64
}

// shareIfNeeded removes the follower and makes it part of a shared poller, if its runtime or its
// siblings show that it is one.
func (f *follower) shareIfNeeded() {
	p, poller := f.process, f.loop.Pulse(0).Poller
	design := p.traits().Design
	if poller == 0 || design != facts.SharedPoller && design != facts.Unknown {
		return
	}
	var takers []*follower
	for _, sibling := range p.followers {
		if sibling.loop.Pulse(0).Poller == poller {
			takers = append(takers, sibling)
		}
	}

	shared := p.shared[poller]
	if shared == nil {
		if design == facts.Unknown && len(takers) < 2 {
			return
		}
		counts, err := f.loop.Share(poller)
		if err != nil {
			f.agent.drops.unshared++
			f.dismiss()
			return
		}
		first := f
		if i := slices.IndexFunc(takers, func(taker *follower) bool { return taker.state == shown }); i >= 0 {
			first = takers[i]
		}
		shared = &sharedPoller{process: p, counts: counts, id: first.id, since: first.since}
		p.shared[poller] = shared
		p.embedded.SearchSoon()
	}
	for _, taker := range takers {
		var counted instrument.Snapshot
		pulse := taker.loop.Pulse(0)
		taker.loop.Fill(&counted, &pulse, 0)
		shared.polls, shared.wakeups, shared.events = shared.polls+pulse.Polls, shared.wakeups+counted.Wakeups, shared.events+counted.Events
		if taker.id == shared.id { // its row goes on as the poller's
			taker.remove()
		} else {
			taker.retire()
		}
	}
}

func (s *sharedPoller) snapshot() *instrument.Snapshot {
	snapshot := &instrument.Snapshot{Identity: s.process.who.Identity, Time: time.Now(), Since: s.since, SharedPoller: true, Quiet: true}
	snapshot.Loop, snapshot.Liveness = s.id, instrument.LiveRunning
	_ = s.counts.Fill(snapshot) // the count is there until we close it
	snapshot.Iterations, snapshot.Wakeups, snapshot.Events = snapshot.Iterations+s.polls, snapshot.Wakeups+s.wakeups, snapshot.Events+s.events
	if s.judge.Observe(instrument.Reading{Time: snapshot.Time, Iterations: snapshot.Iterations}) == instrument.LiveIdle {
		snapshot.Liveness = instrument.LiveIdle
	}
	return snapshot
}

package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// sharedPoller is a poller that a process's threads take turns at. A thread that does not come
// back to it is no stall, so all that is known is whether somebody polls.
type sharedPoller struct {
	process *process
	counts  *probes.SharedPoller
	id      string
	since   time.Time
	judge   instrument.Judge
}

// share makes the follower part of a shared poller, if its runtime or its siblings show that it
// is one. It reports whether it has.
func (f *follower) share() bool {
	p, poller := f.process, f.loop.Pulse(0).Poller
	design := p.who.Runtime.Design
	if poller == 0 || design != identity.SharedPoller && design != identity.Unknown {
		return false
	}
	var takers []*follower
	for _, sibling := range p.followers {
		if sibling.loop.Pulse(0).Poller == poller {
			takers = append(takers, sibling)
		}
	}

	shared := p.shared[poller]
	if shared == nil {
		if design == identity.Unknown && len(takers) < 2 {
			return false
		}
		counts, err := f.loop.Share(poller)
		if err != nil {
			f.agent.drops.shared++
			f.dismiss()
			return true
		}
		shared = &sharedPoller{process: p, counts: counts, id: instrument.NewID(), since: f.loop.Found.Wall()}
		if i := slices.IndexFunc(takers, func(taker *follower) bool { return taker.shown }); i >= 0 {
			first := takers[i] // its row goes on as the poller's
			shared.id, shared.since, first.shown = first.id, first.loop.Found.Wall(), false
		}
		if p.shared == nil {
			p.shared = map[uint64]*sharedPoller{}
		}
		p.shared[poller] = shared
		p.embedder.searchSoon()
	}
	for _, taker := range takers {
		if taker.endSpin(); taker.shown {
			f.agent.retire(taker.snapshot(probes.Now()))
		}
		taker.remove()
		shared.counts.Absorb(taker.loop)
	}
	return true
}

func (s *sharedPoller) snapshot(now probes.Time) *instrument.Snapshot {
	snapshot := &instrument.Snapshot{Identity: s.process.who.Identity, Time: now.Wall(), Since: s.since, SharedPoller: true, Quiet: true}
	snapshot.Loop = s.id
	_ = s.counts.Fill(snapshot) // the count is there until we close it
	snapshot.Liveness = instrument.LiveRunning
	if s.judge.Observe(instrument.Reading{Time: snapshot.Time, Iterations: snapshot.Iterations}) == instrument.LiveIdle {
		snapshot.Liveness = instrument.LiveIdle
	}
	return snapshot
}

package agent

import (
	"github.com/loopscope/loopscope/agent/internal/embedded"
	"github.com/loopscope/loopscope/instrument"
)

// Loops returns a snapshot of every loop, recently exited ones too. It holds up the watching only
// to list them.
func (a *Agent) Loops() []*instrument.Snapshot {
	a.mapped.RLock()
	defer a.mapped.RUnlock()
	var loops []*instrument.Snapshot
	var embedders []*embedded.Process
	pending := map[*follower]func() *instrument.Snapshot{}
	a.locked(func() {
		now := a.clock.Now()
		for _, f := range a.followers {
			if f.state == shown {
				pending[f] = f.snapshot(now)
			}
		}
		for _, p := range a.processes {
			for _, poller := range p.pollers() {
				loops = append(loops, poller.snapshot())
			}
			embedders = append(embedders, p.embedded)
		}
	})
	for f, finish := range pending {
		if s := finish(); f.loop.Held() {
			loops = append(loops, s)
		}
	}
	for _, p := range embedders {
		loops = append(loops, p.Snapshots()...)
	}
	return a.exited.addTo(loops)
}

// Subscribe starts a subscription that holds up to buffer notices.
func (a *Agent) Subscribe(buffer int) *instrument.Subscription { return a.feed.Subscribe(buffer) }

// sumUp announces the last snapshot of every loop, when the watching ends.
func (a *Agent) sumUp() {
	for _, f := range a.followers {
		f.retireIfDone()
		if f.state == shown {
			f.spin.Flush()
			a.feed.End(f.snapshot(a.clock.Now())())
		}
	}
	for _, p := range a.processes {
		for _, poller := range p.pollers() {
			a.feed.End(poller.snapshot())
		}
		p.close()
	}
}

// drops counts what the agent could not keep.
type drops struct {
	// refused loops found no slot, and unshared ones no room among the shared pollers.
	refused, unshared uint64
	// notices did not fit the kernel's queue, and early ones that of a loop not yet shown.
	notices, early uint64
	// unsampled stretches were not allowed even a first sample.
	unsampled uint64
}

// Drops counts what the agent could not keep, under the names that docs/agent.md explains.
func (a *Agent) Drops() map[string]uint64 {
	a.locked(a.countDrops)
	a.mu.Lock()
	defer a.mu.Unlock()
	all := a.feed.Drops()
	all["loops"] = a.drops.refused + a.drops.unshared + a.embedded.Missed.Load()
	all["kernel_notices"] = a.drops.notices + a.drops.early
	all["stack_samples"], all["embedded_reports"] = a.sampler.Refused()+a.drops.unsampled, a.embedded.Lost.Load()
	return all
}

func (a *Agent) countDrops() {
	refused, notices := a.kernel.Drops()
	if refused > 0 && a.drops.refused == 0 {
		a.options.Log.Warn("more loops than the limit, so some are not watched: raise --max-loops", "limit", a.options.MaxLoops)
	}
	if notices > a.drops.notices { // some may have been of new loops
		for _, loop := range a.kernel.Taken() {
			if a.followers[loop.Key] == nil {
				a.follow(loop)
			}
		}
	}
	a.drops.refused, a.drops.notices = refused, notices
}

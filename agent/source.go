package agent

import (
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// An exited loop stays listed for this long, unless so many exit after it.
const (
	exitedFor  = 90 * time.Second // longer than Prometheus takes between two scrapes
	mostExited = 500
)

// Loops returns a snapshot of every loop, recently exited ones too.
func (a *Agent) Loops() []*instrument.Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return append(a.snapshots(), a.exited...)
}

func (a *Agent) snapshots() (loops []*instrument.Snapshot) {
	now := probes.Now()
	for _, f := range a.followers {
		if f.shown {
			loops = append(loops, f.snapshot(now))
		}
	}
	for _, p := range a.processes {
		for _, poller := range p.pollers() {
			loops = append(loops, poller.snapshot(now))
		}
		loops = append(loops, p.embedder.snapshots()...)
	}
	return loops
}

// Subscribe starts a subscription that holds up to buffer notices.
func (a *Agent) Subscribe(buffer int) *instrument.Subscription { return a.feed.Subscribe(buffer) }

// retire announces a loop's last snapshot, and keeps it listed for a while.
func (a *Agent) retire(last *instrument.Snapshot) {
	last.Liveness, last.Recent, last.Open = instrument.LiveExited, 0, 0
	a.feed.End(last)
	if a.exited = append(a.exited, last); len(a.exited) > mostExited {
		a.exited = slices.Delete(a.exited, 0, 1)
	}
}

func (a *Agent) forgetExited() {
	a.exited = slices.DeleteFunc(a.exited, func(s *instrument.Snapshot) bool { return time.Since(s.Time) > exitedFor })
}

// sumUp announces the last snapshot of every loop, when the watching ends.
func (a *Agent) sumUp() {
	for _, f := range a.followers {
		f.finish()
		f.spin.Interrupt()
	}
	a.sweep(departed(a.unfollowed()))
	for _, last := range a.snapshots() {
		a.feed.End(last)
	}
	for _, p := range a.processes {
		p.close()
	}
	clear(a.followers)
	clear(a.processes)
}

// drops counts what the agent could not keep.
type drops struct{ loops, shared, notices, early, samples, reports uint64 }

// Drops counts the loops that found no room, the news that the kernel could not queue, the stack
// samples that the budget did not allow, the notices that subscribers were too slow for, and the
// reports of embedded loops that were overwritten or made no sense.
func (a *Agent) Drops() map[string]uint64 {
	a.locked(a.countDrops)
	a.mu.Lock()
	defer a.mu.Unlock()
	all := a.feed.Drops()
	maps.Copy(all, map[string]uint64{
		"loops": a.drops.loops + a.drops.shared, "kernel_notices": a.drops.notices + a.drops.early,
		"stack_samples": a.drops.samples, "embedded_reports": a.drops.reports,
	})
	return all
}

func (a *Agent) countDrops() {
	loops, notices := a.probes.Drops()
	if loops > 0 && a.drops.loops == 0 {
		a.options.Log.Warn("more loops than the limit, so some are not watched: raise --max-loops", "limit", a.options.MaxLoops)
	}
	if notices > a.drops.notices {
		// Some of it may have been of new loops.
		for _, loop := range a.probes.Taken() {
			if a.followers[loop.Key] == nil {
				a.follow(loop)
			}
		}
	}
	a.drops.loops, a.drops.notices = loops, notices
}

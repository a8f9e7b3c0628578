package agent

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

const (
	// A Go program is searched for loops at once, and then at gaps that double from firstSearch to
	// lastSearch, or to searchAgain if it has had one. News of a poller starts that over.
	firstSearch = 5 * time.Millisecond
	searchAgain = time.Second
	lastSearch  = 10 * time.Second
	// mostTries bounds the searches of a process's descriptors for one region.
	mostTries = 4
	// mostEmbedded bounds the loops of one process.
	mostEmbedded = 256
	// reportBytes is how much of one process's reports is parsed in a second, and can be saved up.
	reportBytes = 1 << 20
)

// embedder is a Go program that may have embedded loops. Those measure themselves, and publish
// that in memory which the agent maps.
type embedder struct {
	agent *Agent
	// who is the process, with the runtime of its embedded loops.
	who   identity.Process
	again chan struct{}

	// The rest needs the agent's lock.
	loops []*embedded
	// closedJobs holds the pool's jobs for the loops that have closed. It is nil until a loop is
	// found; from then on, the loops stand for all of the process's pollers.
	closedJobs *record.Jobs
}

// searchEmbedded has a Go program searched for embedded loops until it exits.
func (a *Agent) searchEmbedded(p *process) {
	if p.embedder != nil || p.who.Runtime != identity.Go {
		return
	}
	e := &embedder{agent: a, who: *p.who, again: make(chan struct{}, 1)}
	e.who.Identity.Runtime, e.who.Runtime.Design = instrument.RuntimeEmbedded, identity.EventLoop
	if a.options.treat(&e.who) == reported {
		p.embedder = e
		go e.search() // not a task, since reading a hung process can hang too
	}
}

// searchSoon needs the agent's lock. Like embeds and snapshots, it may be called on nil.
func (e *embedder) searchSoon() {
	if e != nil && len(e.again) == 0 {
		e.again <- struct{}{}
	}
}

// pollers returns the process's shared pollers, unless its embedded loops stand for them.
func (p *process) pollers() map[uint64]*sharedPoller {
	if p.embedder.embeds() {
		return nil
	}
	return p.shared
}

func (e *embedder) embeds() bool { return e != nil && e.closedJobs != nil }

func (e *embedder) search() {
	tries := map[uint64]int{} // by inode
	for gap, longest := firstSearch, lastSearch; e.who.Running(); gap = min(2*gap, longest) {
		if e.searchOnce(tries); len(tries) > 0 {
			longest = searchAgain
		}
		select {
		case <-e.agent.stopping.Done():
			return
		case <-e.again:
			gap = firstSearch
			time.Sleep(gap)
		case <-time.After(gap):
		}
	}
}

func (e *embedder) searchOnce(tries map[uint64]int) {
	a, pid := e.agent, e.who.Identity.PID
	wanted, _ := record.Mapped(pid) // none, if the process may not be read
	maps.DeleteFunc(tries, func(inode uint64, _ int) bool { return !wanted[inode] })
	maps.DeleteFunc(wanted, func(inode uint64, _ bool) bool { return tries[inode] >= mostTries })
	maps.DeleteFunc(wanted, func(uint64, bool) bool { return len(wanted) > mostEmbedded }) // the rest wait their turn
	if len(wanted) == 0 {
		return
	}
	views, err := record.Find(pid, wanted)
	var missed uint64
	for inode := range wanted {
		if tries[inode]++; views[inode] != nil {
			tries[inode] = mostTries
			a.locked(func() {
				if e.add(views[inode]) {
					delete(views, inode)
				}
			})
		} else if tries[inode] == mostTries {
			missed++
		}
	}
	for _, view := range views {
		missed++
		err = errors.Join(errors.New("there is no room for it"), view.Close())
	}
	if missed > 0 && a.stopping.Err() == nil {
		a.locked(func() { a.drops.shared += missed })
		a.options.Log.Warn("an embedded loop is not watched", "pid", pid, "error", err)
	}
}

// add takes up a loop, if there is room.
func (e *embedder) add(view *record.View) bool {
	a := e.agent
	if len(e.loops) >= mostEmbedded || a.embedded >= a.options.MaxLoops || len(e.loops) == 0 && !a.spawn(e.follow) {
		return false
	}
	if e.closedJobs == nil {
		e.closedJobs = new(record.Jobs)
	}
	e.loops = append(e.loops, newEmbedded(e, view))
	a.embedded++
	return true
}

// follow reads the process's loops until none is left, or the watching ends.
func (e *embedder) follow() {
	a := e.agent
	gap := max(min(a.options.Threshold/2, slowestTick), 10*time.Millisecond)
	allowance, turning := reportBytes, false
	for following := true; following; {
		last := a.stopping.Err() != nil
		// A process whose loops are turning is there and is not frozen, which saves asking.
		gone := (last || !turning) && !e.who.Running()
		frozen := !turning && !gone && identity.Frozen(e.who.Identity.PID)
		allowance = min(allowance+int(reportBytes*gap.Seconds()), reportBytes)
		following, turning = false, false
		a.locked(func() {
			for _, l := range slices.Clone(e.loops) {
				closed := l.view.Closed() || gone // before its last reports are read
				turning = l.observe(&allowance, frozen) || turning
				if closed || last {
					e.remove(l, closed)
				}
			}
			following = len(e.loops) > 0
		})
		if following {
			select {
			case <-a.stopping.Done():
			case <-time.After(gap):
			}
		}
	}
}

// remove sums up a loop that has ended, or whose watching has.
func (e *embedder) remove(l *embedded, ended bool) {
	if l.sumUp(ended); ended {
		e.agent.retire(l.snapshot(e.pool()))
	} else {
		e.agent.feed.End(l.snapshot(e.pool()))
	}
	e.closedJobs.Merge(&l.view.Counters.Jobs)
	e.loops = slices.DeleteFunc(e.loops, func(other *embedded) bool { return other == l })
	e.agent.embedded--
	_ = l.view.Close() // it was mapped
}

// pool puts together the process's thread pool, of which each loop has timed its own jobs.
func (e *embedder) pool() *instrument.Pool {
	jobs := *e.closedJobs
	var gauges record.Gauges
	var latest time.Duration
	for _, l := range e.loops {
		jobs.Merge(&l.view.Counters.Jobs)
		if g, at := l.view.Pool(); at >= latest {
			gauges, latest = g, at
		}
	}
	return gauges.Pool(&jobs)
}

func (e *embedder) snapshots() (loops []*instrument.Snapshot) {
	if e.embeds() {
		pool := e.pool()
		for _, l := range e.loops {
			loops = append(loops, l.snapshot(pool))
		}
	}
	return loops
}

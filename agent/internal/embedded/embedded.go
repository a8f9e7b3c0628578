// Package embedded reads the embedded loops of other processes. Those measure themselves, and
// publish that in memory which the agent maps.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

const (
	// A program is searched for loops at once, and then at gaps that double from firstSearch to
	// lastSearch, or to searchAgain if it has had one. News of a poller starts that over.
	firstSearch = 5 * time.Millisecond
	searchAgain = time.Second
	lastSearch  = 10 * time.Second
	// mostTries bounds the searches of a process's descriptors for one region.
	mostTries = 4
	// mostLoops bounds the loops of one process.
	mostLoops = 256
	// reportBytes is how much of one process's reports is parsed in a second, and can be saved up.
	reportBytes = 1 << 20
)

// Watcher follows the embedded loops of any number of processes. Set its fields before use.
// It is safe for concurrent use.
type Watcher struct {
	Threshold time.Duration
	MaxLoops  int
	// Started is when the watching began. Faults that had ended by then are not told.
	Started time.Time
	Feed    *episode.Feed
	// Retire takes the last snapshot of a loop that has ended.
	Retire func(*instrument.Snapshot)
	Log    *slog.Logger
	// Spawn runs a task that the agent waits for as it closes, and reports false if it is too late.
	Spawn func(task func()) bool

	// Missed counts the loops that could not be followed, and Lost the reports that were
	// overwritten or made no sense.
	Missed, Lost atomic.Uint64
	followed     atomic.Int64
}

// Process is a program that may have embedded loops. A nil *Process has none.
type Process struct {
	watcher  *Watcher
	stopping context.Context
	proc     proc.Process
	identity instrument.Identity
	again    chan struct{}
	hasLoops atomic.Bool

	// mu guards the rest, and the loops.
	mu    sync.Mutex
	loops []*loop
	// closedJobs holds the pool's jobs for the loops that have closed.
	closedJobs *record.Jobs
}

// Watch searches a process for embedded loops and follows them, until it exits or stopping is done.
func (w *Watcher) Watch(stopping context.Context, process proc.Process, id instrument.Identity) *Process {
	p := &Process{watcher: w, stopping: stopping, proc: process, identity: id, again: make(chan struct{}, 1)}
	go p.search() // not a task, since reading a hung process can hang too
	return p
}

// SearchSoon says that the process has a new poller, which may be a new loop's.
func (p *Process) SearchSoon() {
	if p == nil {
		return
	}
	select {
	case p.again <- struct{}{}:
	default:
	}
}

// HasLoops reports whether a loop has ever been found. From then on, the loops stand for all of
// the process's pollers.
func (p *Process) HasLoops() bool { return p != nil && p.hasLoops.Load() }

func (p *Process) running() bool { return p.proc.Running(p.identity.Executable) }

func (p *Process) search() {
	tries := map[uint64]int{} // by inode
	for gap, longest := firstSearch, lastSearch; p.running(); gap = min(2*gap, longest) {
		p.searchOnce(tries)
		if len(tries) > 0 {
			longest = searchAgain
		}
		select {
		case <-p.stopping.Done():
			return
		case <-p.again:
			gap = firstSearch
			time.Sleep(gap)
		case <-time.After(gap):
		}
	}
}

func (p *Process) searchOnce(tries map[uint64]int) {
	wanted, _ := record.Mapped(p.proc.PID) // none, if the process may not be read
	maps.DeleteFunc(tries, func(inode uint64, _ int) bool { return !wanted[inode] })
	maps.DeleteFunc(wanted, func(inode uint64, _ bool) bool { return tries[inode] >= mostTries })
	maps.DeleteFunc(wanted, func(uint64, bool) bool { return len(wanted) > mostLoops }) // the rest wait their turn
	if len(wanted) == 0 {
		return
	}
	views, err := record.Find(p.proc.PID, wanted)
	var missed uint64
	for inode := range wanted {
		tries[inode]++
		if view := views[inode]; view != nil {
			tries[inode] = mostTries
			err = p.add(view)
			if err == nil {
				continue
			}
			_ = view.Close() // it was mapped
		}
		if tries[inode] == mostTries {
			missed++
		}
	}
	if missed > 0 && p.stopping.Err() == nil {
		p.watcher.Missed.Add(missed)
		p.watcher.Log.Warn("an embedded loop is not watched", "pid", p.proc.PID, "error", err)
	}
}

// add takes up a loop.
func (p *Process) add(view *record.View) error {
	w := p.watcher
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.loops) >= mostLoops || w.followed.Load() >= int64(w.MaxLoops) {
		return errors.New("there is no room for it")
	}
	if len(p.loops) == 0 {
		started := w.Spawn(p.follow)
		if !started {
			return context.Canceled
		}
	}
	p.closedJobs = cmp.Or(p.closedJobs, new(record.Jobs))
	p.loops = append(p.loops, newLoop(w, view, p.identity))
	p.hasLoops.Store(true)
	w.followed.Add(1)
	return nil
}

// follow reads the process's loops until none is left, or the watching ends.
func (p *Process) follow() {
	gap := min(max(p.watcher.Threshold/2, 10*time.Millisecond), 50*time.Millisecond)
	allowance, turning := reportBytes, false
	for {
		last := p.stopping.Err() != nil
		// A process whose loops are turning is there and is not frozen, which saves asking.
		gone := (last || !turning) && !p.running()
		frozen := !turning && !gone && p.proc.Frozen()
		allowance = min(allowance+int(reportBytes*gap.Seconds()), reportBytes)

		p.mu.Lock()
		turning = false
		for _, l := range slices.Clone(p.loops) {
			ended := l.view.Closed() || gone // before its last reports are read
			turning = l.observe(&allowance, frozen) || turning
			if ended || last {
				p.remove(l, ended)
			}
		}
		left := len(p.loops)
		p.mu.Unlock()
		if left == 0 {
			return
		}
		select {
		case <-p.stopping.Done():
		case <-time.After(gap):
		}
	}
}

// remove sums up a loop that has ended, or whose watching has.
func (p *Process) remove(l *loop, ended bool) {
	l.sumUp(ended)
	if last := l.snapshot(p.pool()); ended {
		p.watcher.Retire(last)
	} else {
		p.watcher.Feed.End(last)
	}
	p.closedJobs.Merge(&l.view.Counters.Jobs)
	p.loops = slices.DeleteFunc(p.loops, func(other *loop) bool { return other == l })
	p.watcher.followed.Add(-1)
	_ = l.view.Close() // it was mapped
}

// pool puts together the process's thread pool, of which each loop has timed its own jobs.
func (p *Process) pool() *instrument.Pool {
	jobs := *p.closedJobs
	var gauges record.Gauges
	var latest time.Duration
	for _, l := range p.loops {
		jobs.Merge(&l.view.Counters.Jobs)
		if g, at := l.view.Pool(); at >= latest {
			gauges, latest = g, at
		}
	}
	return gauges.Pool(&jobs)
}

// Snapshots returns one of each of the process's loops.
func (p *Process) Snapshots() (loops []*instrument.Snapshot) {
	if !p.HasLoops() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := p.pool()
	for _, l := range p.loops {
		loops = append(loops, l.snapshot(pool))
	}
	return loops
}

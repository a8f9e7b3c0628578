package libuv

import (
	"strings"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

const (
	// walkPause is how long a queue is left alone for each job that was read of it.
	walkPause = time.Millisecond
	// longestWalkPause keeps the depth of a deep queue fresh.
	longestWalkPause = 2 * time.Second
	shortQueue       = 64
	// surveyEvery is how often the workers are looked at where their queue cannot be.
	surveyEvery = 2 * time.Second

	hiddenQueue = "the queue cannot be found in this stripped libuv: its depth is unknown, busy threads are counted from their stacks, and only a timed job that has started can show starvation"
	deepQueue   = "the queue has been deeper than can be counted"
)

// pool is what is known of a process's thread pool. It needs the process's lock.
type pool struct {
	process *process
	// visible says that the pool's variables can be read.
	visible bool
	state   decode.PoolState
	// active says that the last look found a change.
	active        bool
	lastSubmitted probes.Time

	queued, peak int
	starvation
	workers workers
}

// lookAtPool reads the pool, to which jobs may have been submitted, and judges it. It reports
// whether to look again soon.
func (p *process) lookAtPool(submitted bool) (soon bool) {
	if !p.library.QueueVisible() {
		notify(p.poolActive)
		p.locked(func() { p.unsettled.Store(p.pool.survey(submitted, probes.Now())) })
		return false
	}
	state, err := p.library.ReadPool()
	if err != nil {
		return false // it is exiting
	}
	now := probes.Now()
	for i := range p.queues {
		p.queues[i].advance(state.Head[i], now)
	}
	waiting := state.Head != [decode.Queues]uint64{}
	if waiting && now >= p.nextWalk {
		p.walk(&state)
	}
	p.locked(func() {
		soon = p.pool.observe(&state, &p.queues, now)
		p.unsettled.Store(p.pool.active || waiting || p.pool.starved())
		if p.pool.active {
			notify(p.poolActive)
		}
	})
	return soon
}

// walk reads the queues through. While the budget for that is exhausted, only short ones are read, and seldom.
func (p *process) walk(state *decode.PoolState) {
	budget, read, pause := p.watcher.walking, 0, time.Duration(0)
	if budget.Tokens() <= 0 {
		pause = longestWalkPause
		if p.queues[decode.Others].counted+p.queues[decode.Lookups].counted > shortQueue {
			return
		}
	}
	for i := range p.queues {
		jobs := p.library.ReadQueue(state, i)
		if len(jobs) >= decode.MaxDepth-1 { // its head was not reached
			jobs[0] = state.Head[i]
		}
		p.queues[i].merge(jobs, state.Tail[i], probes.Now())
		read += len(jobs)
	}
	budget.ReserveN(time.Now(), read)
	p.nextWalk = probes.Now().Add(max(min(time.Duration(read)*walkPause, longestWalkPause), pause))
}

// observe takes in a look. It reports whether a wait needs more looks, soon, to be sure of.
func (o *pool) observe(state *decode.PoolState, queues *[decode.Queues]queueTracker, now probes.Time) (soon bool) {
	p := o.process
	o.active = state.Digest != o.state.Digest || state.Idle < state.Threads
	o.state = *state
	o.queued = state.Depth(queues[decode.Others].depth(state.Tail[decode.Others]), queues[decode.Lookups].depth(state.Tail[decode.Lookups]))
	o.notePeak(o.queued, now)
	o.takeBacklog(now)
	p.jobs.advance(now, o.active)

	threshold := p.watcher.options.Threshold
	oldest := now
	var starved uprobes.Wait
	var beforeAttach bool
	for i := range queues {
		since, stayed := queues[i].oldest()
		if since == 0 {
			continue
		}
		exact := false
		if window := p.jobs.window; window != nil {
			if queued, ok := window.QueuedSince(state.Head[i]); ok {
				since, exact = queued, true
			}
		}
		age := now.Sub(since)
		oldest = min(oldest, since)
		// Close looks make sure of a wait, and see when a short one ends.
		if !exact && stayed > 0 && age < 10*threshold {
			soon = true
		}
		sure := exact || stayed >= sureLooks
		if sure && instrument.Starved(age, threshold) && age > starved.Longest {
			starved, beforeAttach = uprobes.Wait{From: since, To: now, Longest: age}, !exact && stayed == queues[i].looks-1
			o.capped = i == decode.Lookups && state.Idle > 0 && state.RunningLookups >= state.LookupCap()
		}
	}
	if now.Sub(oldest) > threshold/3 {
		o.inspect(oldest, now)
	}
	o.judge(starved, beforeAttach, oldest)
	return soon
}

// survey stands in for observe where the queue cannot be read. It reports whether the threads
// have yet to be seen at rest.
func (o *pool) survey(submitted bool, now probes.Time) (unsettled bool) {
	o.active = submitted
	if submitted {
		o.lastSubmitted = now
	}
	o.takeBacklog(now)
	o.process.jobs.advance(now, submitted)
	o.judge(uprobes.Wait{}, false, now)
	if now.Sub(o.workers.asked) > surveyEvery {
		o.inspect(now, now)
	}
	return o.workers.inspecting || o.workers.busy > 0 || o.workers.asked < o.lastSubmitted
}

// takeBacklog takes in what the uprobes have seen between two looks.
func (o *pool) takeBacklog(now probes.Time) {
	if window := o.process.jobs.window; window != nil {
		peak, starved := window.TakeBacklog()
		o.notePeak(peak, now)
		o.extend(starved, false)
	}
}

func (o *pool) notePeak(depth int, now probes.Time) {
	o.peak = max(o.peak, depth)
	if depth >= o.recentPeak {
		o.recentPeak, o.recentPeakAt = depth, now
	}
}

func (o *pool) threads() (all, busy int) {
	if o.visible {
		return o.state.Threads, o.state.Threads - o.state.Idle
	}
	return o.workers.threads, o.workers.busy
}

// snapshot returns nil for a pool that has not been used.
func (o *pool) snapshot(now probes.Time) *instrument.Pool {
	p := o.process
	if !p.ended {
		o.takeBacklog(now)
	}
	s := instrument.Pool{Queued: o.queued, PeakQueued: o.peak, DepthKnown: o.visible}
	p.jobs.fill(&s, now)
	s.Threads, s.Busy = o.threads()
	if s.Threads == 0 && len(s.Jobs) == 0 {
		return nil
	}
	if !o.visible {
		s.Note = joinNotes(hiddenQueue, s.Note)
	} else if o.peak >= decode.MaxDepth-1 {
		s.Note = joinNotes(deepQueue, s.Note)
	}
	return &s
}

func joinNotes(first, second string) string { return strings.Trim(first+"; "+second, "; ") }

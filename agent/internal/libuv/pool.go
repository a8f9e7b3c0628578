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
	crew crew
}

// lookAtPool reads the pool, to which jobs may have been submitted, and judges it. It reports
// whether to look again soon.
func (p *process) lookAtPool(submitted bool) (soon bool) {
	if !p.library.QueueVisible() {
		nudge(p.stirred)
		p.locked(func() { p.unsettled.Store(p.pool.survey(submitted, probes.Now())) })
		return false
	}
	state, err := p.library.ReadPool()
	if err != nil {
		return false // it is exiting
	}
	now := probes.Now()
	for i := range p.lines {
		p.lines[i].advance(state.Head[i], now)
	}
	waiting := state.Head != [decode.Queues]uint64{}
	if waiting && now >= p.nextWalk {
		p.walk(&state)
	}
	p.locked(func() {
		soon = p.pool.observe(&state, &p.lines, now)
		p.unsettled.Store(p.pool.active || waiting || p.pool.starved())
		if p.pool.active {
			nudge(p.stirred)
		}
	})
	return soon
}

// walk reads the queues through. While the budget for that is spent, only short ones are read, and seldom.
func (p *process) walk(state *decode.PoolState) {
	budget, read, pause := p.watcher.walking, 0, time.Duration(0)
	if budget.Tokens() <= 0 {
		if pause = longestWalkPause; p.lines[decode.Others].counted+p.lines[decode.Lookups].counted > shortQueue {
			return
		}
	}
	for i := range p.lines {
		jobs := p.library.ReadQueue(state, i)
		if len(jobs) >= decode.MaxDepth-1 { // its head was not reached
			jobs[0] = state.Head[i]
		}
		p.lines[i].merge(jobs, state.Tail[i], probes.Now())
		read += len(jobs)
	}
	budget.ReserveN(time.Now(), read)
	p.nextWalk = probes.Now().Add(max(min(time.Duration(read)*walkPause, longestWalkPause), pause))
}

// observe takes in a look. It reports whether a wait needs more looks, soon, to be sure of.
func (o *pool) observe(state *decode.PoolState, lines *[decode.Queues]line, now probes.Time) (soon bool) {
	p := o.process
	o.active = state.Digest != o.state.Digest || state.Idle < state.Threads
	o.state = *state
	o.queued = state.Depth(lines[decode.Others].depth(state.Tail[decode.Others]), lines[decode.Lookups].depth(state.Tail[decode.Lookups]))
	o.notePeak(o.queued, now)
	o.takeBacklog(now)
	p.jobs.advance(now, o.active)

	threshold := p.watcher.options.Threshold
	oldest := now
	var starved uprobes.Wait
	var early bool
	for i := range lines {
		since, stayed := lines[i].oldest()
		if since == 0 {
			continue
		}
		exact := false
		if gate := p.jobs.gate; gate != nil {
			if queued, ok := gate.QueuedSince(state.Head[i]); ok {
				since, exact = queued, true
			}
		}
		age := now.Sub(since)
		oldest = min(oldest, since)
		// Close looks make sure of a wait, and see when a short one ends.
		soon = soon || !exact && stayed > 0 && age < 10*threshold
		if instrument.Starved(age, threshold) && (exact || stayed >= sureLooks) && age > starved.Longest {
			starved, early = uprobes.Wait{From: since, To: now, Longest: age}, !exact && stayed == lines[i].looks-1
			o.capped = i == decode.Lookups && state.Idle > 0 && state.RunningLookups >= state.LookupCap()
		}
	}
	if now.Sub(oldest) > threshold/3 {
		o.inspect(oldest, now)
	}
	o.judge(starved, early, oldest)
	return soon
}

// survey stands in for observe where the queue cannot be read. It reports whether the threads
// have yet to be seen at rest.
func (o *pool) survey(submitted bool, now probes.Time) (unsettled bool) {
	if o.active = submitted; submitted {
		o.lastSubmitted = now
	}
	o.takeBacklog(now)
	o.process.jobs.advance(now, submitted)
	o.judge(uprobes.Wait{}, false, now)
	if now.Sub(o.crew.asked) > surveyEvery {
		o.inspect(now, now)
	}
	return o.crew.inspecting || o.crew.busy > 0 || o.crew.asked < o.lastSubmitted
}

// takeBacklog takes in what the uprobes have seen between two looks.
func (o *pool) takeBacklog(now probes.Time) {
	if gate := o.process.jobs.gate; gate != nil {
		peak, starved := gate.TakeBacklog()
		o.notePeak(peak, now)
		o.extend(starved, false)
	}
}

func (o *pool) notePeak(depth int, now probes.Time) {
	if o.peak = max(o.peak, depth); depth >= o.recentPeak {
		o.recentPeak, o.recentPeakAt = depth, now
	}
}

func (o *pool) threads() (all, busy int) {
	if o.visible {
		return o.state.Threads, o.state.Threads - o.state.Idle
	}
	return o.crew.threads, o.crew.busy
}

// snapshot returns nil for a pool that has not been used.
func (o *pool) snapshot(now probes.Time) *instrument.Pool {
	p := o.process
	if !p.ended {
		o.takeBacklog(now)
	}
	s := instrument.Pool{Queued: o.queued, PeakQueued: o.peak, DepthKnown: o.visible}
	p.jobs.fill(&s, now)
	if s.Threads, s.Busy = o.threads(); s.Threads == 0 && len(s.Jobs) == 0 {
		return nil
	}
	if !o.visible {
		s.Note = strings.TrimSuffix(hiddenQueue+"; "+s.Note, "; ")
	} else if o.peak >= decode.MaxDepth-1 {
		s.Note = strings.TrimSuffix(deepQueue+"; "+s.Note, "; ")
	}
	return &s
}

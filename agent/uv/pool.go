package uv

import (
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/libuv"
)

const (
	// walkPause is how long a queue is left alone for each job that was read of it.
	walkPause = time.Millisecond
	// longestWalkPause keeps the depth of a deep queue fresh.
	longestWalkPause = 2 * time.Second
	// surveyEvery is how often the workers are looked at where their queue cannot be.
	surveyEvery = 2 * time.Second

	hiddenQueue = "libuv is stripped and its queue cannot be found: busy threads are counted from their stacks, and starvation is reported only once a job has run"
)

// pool is what is known of a process's thread pool. It needs the process's lock.
type pool struct {
	process *process
	// visible says that the pool's variables can be read.
	visible bool
	state   libuv.PoolState
	// active says that the last look found a change, and firstLook is when the first one was.
	active    bool
	firstLook probes.Time

	queued, peak int
	starvation
	crew crew
}

// lookAtPool reads the pool and judges it. It reports whether to look again soon.
func (p *process) lookAtPool() (soon bool) {
	if !p.library.QueueVisible() {
		p.unsettled.Store(false)
		nudge(p.stirred)
		p.locked(func() { p.pool.survey(probes.Now()) })
		return false
	}
	state, err := p.library.ReadPool()
	if err != nil {
		return false // it is exiting
	}
	now := probes.Now()
	waiting := 0
	for i := range p.lines {
		p.lines[i].advance(state.Head[i], now)
		waiting += len(p.lines[i].waiters)
	}
	if walking := p.watcher.walking; waiting > 0 && now >= p.nextWalk && walking.Tokens() > 0 {
		waiting = 0
		for i := range p.lines {
			if state.Head[i] != 0 {
				p.walk(&state, i)
				waiting += len(p.lines[i].waiters)
			}
		}
		walking.ReserveN(time.Now(), waiting)
		p.nextWalk = now.Add(min(time.Duration(waiting)*walkPause, longestWalkPause))
	}

	p.locked(func() {
		soon = p.pool.observe(&state, &p.lines, now)
		p.unsettled.Store(p.pool.active || state.Idle < state.Threads || waiting > 0 || p.pool.event != nil)
		if p.pool.active {
			nudge(p.stirred)
		}
	})
	return soon
}

func (p *process) walk(state *libuv.PoolState, queue int) {
	jobs := p.library.ReadQueue(state, queue)
	if len(jobs) >= libuv.MaxDepth-1 { // its head was not reached
		jobs[0] = state.Head[queue]
	}
	p.lines[queue].merge(jobs, probes.Now())
}

// observe takes in a look. It reports whether a wait needs more looks, soon, to be sure of.
func (o *pool) observe(state *libuv.PoolState, lines *[libuv.Queues]line, now probes.Time) (soon bool) {
	p := o.process
	if o.firstLook == 0 {
		o.firstLook = now
	}
	o.active = state.Digest != o.state.Digest || state.Idle < state.Threads
	o.state = *state
	o.queued = state.Depth(len(lines[libuv.Others].waiters), len(lines[libuv.Lookups].waiters))
	o.notePeak(o.queued, now)
	o.takeBacklog(now)
	p.jobs.advance(now, o.active)

	threshold := p.watcher.options.Threshold
	oldest := now
	var starved libuv.Wait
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
			starved = libuv.Wait{From: since, To: now, Longest: age}
			o.capped = i == libuv.Lookups && state.Idle > 0 && state.RunningLookups >= state.LookupCap()
		}
	}
	if now.Sub(oldest) > threshold/3 {
		o.inspect(oldest, now)
	}
	o.judge(starved, oldest)
	return soon
}

// survey stands in for observe where the queue cannot be read.
func (o *pool) survey(now probes.Time) {
	o.active = true
	o.takeBacklog(now)
	o.process.jobs.advance(now, true)
	o.judge(libuv.Wait{}, now)
	if now.Sub(o.crew.asked) > surveyEvery {
		o.inspect(now, now)
	}
}

// takeBacklog takes in what the uprobes have seen between two looks.
func (o *pool) takeBacklog(now probes.Time) {
	if gate := o.process.jobs.gate; gate != nil {
		peak, starved := gate.TakeBacklog()
		o.notePeak(peak, now)
		o.extend(starved)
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
	}
	return new(s)
}

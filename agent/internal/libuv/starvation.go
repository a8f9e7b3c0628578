package libuv

import (
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// starvation is the part of a pool that follows one shortage of threads.
type starvation struct {
	episode episode.Episode
	// wait spans all the waits that belong to the shortage. It is zero unless the pool is starved.
	wait uprobes.Wait
	// event is what is known of the shortage.
	event instrument.Event
	// capped says that the longest wait was last seen to be a lookup's, beside idle threads.
	capped bool
	// recentPeak is the deepest that the queue has been while a job that still waits was in it.
	recentPeak   int
	recentPeakAt probes.Time
}

func (s *starvation) starved() bool { return s.wait.From != 0 }

// extend adds a wait past the threshold, which starts an event if there is none. beforeAttach says that
// the job was already waiting at the first look.
func (o *pool) extend(wait uprobes.Wait, beforeAttach bool) {
	if wait.From == 0 {
		return
	}
	if !o.starved() {
		o.wait = wait
		o.event = instrument.Event{Type: instrument.PoolStarved, Identity: o.process.loops[0].identity, Start: wait.From.Wall(), BeganBeforeAttach: beforeAttach}
		o.episode.Publish = func(e instrument.Event) { o.process.watcher.options.Feed.Publish(e) }
	}
	o.wait.To, o.wait.Longest = max(o.wait.To, wait.To), max(o.wait.Longest, wait.Longest)
}

// judge takes the longest wait under way if that is past the threshold, and when the oldest
// waiting job was queued.
func (o *pool) judge(starved uprobes.Wait, beforeAttach bool, oldest probes.Time) {
	o.extend(starved, beforeAttach)
	switch {
	case !o.starved():
	case starved.From == 0:
		o.endStarvation()
	default:
		o.episode.Observe(o.describeStarvation())
	}
	if !o.starved() && oldest >= o.recentPeakAt {
		o.recentPeak = o.queued
	}
}

// conclude makes the last report, when the process or the watching ends.
func (o *pool) conclude(state instrument.State) {
	o.takeBacklog(probes.Now())
	if state == instrument.Ended {
		o.queued, o.state.Idle, o.workers.busy = 0, o.state.Threads, 0
	}
	switch {
	case !o.starved():
	case state == instrument.Ended:
		o.endStarvation()
	default:
		o.episode.Report(o.describeStarvation())
	}
}

func (o *pool) endStarvation() {
	o.episode.Conclude(o.describeStarvation())
	o.wait, o.capped = uprobes.Wait{}, false
}

func (o *pool) describeStarvation() instrument.Event {
	e := &o.event
	if o.workers.seen >= o.wait.From && o.workers.holders.HeldBy != "" {
		e.Starvation, e.Syscall, e.Target = o.workers.holders, o.workers.syscall, o.workers.target
	}
	e.LookupsCapped = o.capped
	if o.capped {
		e.HeldBy, e.Work = instrument.JobDNS, ""
	}
	e.DurationMS, e.MaxWaitMS, e.MaxQueued = instrument.Ms(o.wait.To.Sub(o.wait.From)), instrument.Ms(o.wait.Longest), o.recentPeak
	e.Threads, _ = o.threads()
	return *e
}

package libuv

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// A starved pool is reported again each time that its length has doubled, within these bounds.
const leastReminderGap, mostReminderGap = time.Second, time.Minute

// starvation is the part of a pool that follows one shortage of threads.
type starvation struct {
	// event is nil unless the pool is starved. wait spans all the waits that belong to it.
	event *instrument.Event
	wait  uprobes.Wait
	// told is the event's length at its last report, and news says that more is known since.
	told time.Duration
	news bool
	// capped says that the longest wait was last seen to be a lookup's, beside idle threads.
	capped bool
	// recentPeak is the deepest that the queue has been while a job that still waits was in it.
	recentPeak   int
	recentPeakAt probes.Time
}

// extend adds a wait past the threshold, which starts an event if there is none. early says that
// the job was already waiting at the first look.
func (o *pool) extend(wait uprobes.Wait, early bool) {
	if wait.From == 0 {
		return
	}
	if o.event == nil {
		o.event = &instrument.Event{
			Type: instrument.PoolStarved, ID: instrument.NewID(), Identity: o.process.loops[0].identity,
			Start: wait.From.Wall(), BeganBeforeAttach: early,
		}
		o.wait, o.news = wait, true
	}
	o.wait.To, o.wait.Longest = max(o.wait.To, wait.To), max(o.wait.Longest, wait.Longest)
}

// judge takes the longest wait under way if that is past the threshold, and when the oldest
// waiting job was queued.
func (o *pool) judge(starved uprobes.Wait, early bool, oldest probes.Time) {
	o.extend(starved, early)
	length := o.wait.To.Sub(o.wait.From)
	switch {
	case o.event == nil:
	case starved.From == 0:
		o.report(instrument.Ended)
	case o.news || length-o.told >= min(max(o.told, leastReminderGap), mostReminderGap):
		o.report(instrument.Ongoing)
	}
	if o.event == nil && oldest >= o.recentPeakAt {
		o.recentPeak = o.queued
	}
}

// conclude makes the last report, when the process or the watching ends.
func (o *pool) conclude(state instrument.State) {
	if o.takeBacklog(probes.Now()); state == instrument.Ended {
		o.queued, o.state.Idle, o.crew.busy = 0, o.state.Threads, 0
	}
	if o.event != nil {
		o.report(state)
	}
}

func (o *pool) report(state instrument.State) {
	e := o.event
	o.told, o.news = o.wait.To.Sub(o.wait.From), false
	if o.crew.seen >= o.wait.From && o.crew.holders.HeldBy != "" {
		e.Starvation, e.Syscall, e.Target = o.crew.holders, o.crew.syscall, o.crew.target
	}
	if e.LookupsCapped = o.capped; o.capped {
		e.HeldBy, e.Work = instrument.JobDNS, ""
	}
	e.State, e.DurationMS, e.MaxWaitMS, e.MaxQueued = state, instrument.Ms(o.told), instrument.Ms(o.wait.Longest), o.recentPeak
	e.Threads, _ = o.threads()
	o.process.watcher.options.Feed.Publish(*e)
	if state == instrument.Ended {
		o.event, o.capped = nil, false
	}
}

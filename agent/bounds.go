package agent

import (
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/probes"
)

// The tries at seeing a thread in its own poll are first so far apart, and then twice as far each time.
const firstLookGap, lastLookGap = 25 * time.Millisecond, time.Minute

// bounds is what tells work inside a thread's loop from work after it. It is learned from a stack
// taken in the thread's own poll: a loop's frame on any other may be one that a callback has started.
type bounds struct {
	// showsLoopFrame says that the thread polls under uv_run or its like. Only then does a whole
	// stack without one mean that the loop has returned. Until the thread has been seen in its
	// poll, this goes by its runtime, and by whether its poller looks like that runtime's.
	showsLoopFrame atomic.Bool
	// pollSite is nil unless the program is all machine code.
	pollSite atomic.Pointer[native.PollSite]

	// learnedOn is the poller in which the thread was seen, or zero, and learnedAt its count of polls then.
	learnedOn, learnedAt uint64
	nextLook             probes.Time
	lookGap              time.Duration
}

// needsLook reports whether this is a moment to see the thread in its poll: on a new poller, or
// again where its loop is known only by its poll site, since it may have gone on to another.
func (f *follower) needsLook(pulse *probes.Pulse, now probes.Time) bool {
	waiting := pulse.BusySince == 0 && !pulse.Ended
	bySiteAlone := f.pollSite.Load() != nil && !f.showsLoopFrame.Load()
	unsure := pulse.Poller != f.learnedOn || bySiteAlone && pulse.Polls != f.learnedAt
	return waiting && unsure && now >= f.nextLook && f.reports() && !f.isOver() && !f.process.traits().LoopsOnMainThread
}

func (b *bounds) postponeLook(now probes.Time) {
	b.lookGap = min(max(2*b.lookGap, firstLookGap), lastLookGap)
	b.nextLook = now.Add(b.lookGap)
}

// learnBounds takes a sample for the truth about the loop, if the thread was in its own poll.
func (b *bounds) learnBounds(o *sampler.Observation, pulse *probes.Pulse) {
	if !o.Place.InEpoll || int32(o.Place.WaitsOn) != int32(pulse.FD) {
		return
	}
	b.learnedOn, b.learnedAt = pulse.Poller, pulse.Polls
	b.showsLoopFrame.Store(o.Place.Known && o.Place.Loops > 0 && !o.Place.InCoroutine)
	if o.Native != nil {
		b.pollSite.Store(native.NewPollSite(o.Native))
	}
}

// hasLeft reports whether a sample shows that the loop has stopped, and whether it tells at all.
// It may read the process's files, and needs no lock.
func (b *bounds) hasLeft(o *sampler.Observation) (left, known bool) {
	site := b.pollSite.Load()
	switch {
	case o.Place.Loops > 0:
		return false, o.Place.Known
	case o.Place.Known && b.showsLoopFrame.Load():
		return true, true
	case site != nil && o.Native != nil:
		return site.IsBehind(o.Native), true
	}
	return false, o.Place.Known
}

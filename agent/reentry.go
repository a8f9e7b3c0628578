package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/probes"
)

// reentryPatience is how long stacks get to show that a callback is polling, beyond the gap to the next sample.
const reentryPatience = 500 * time.Millisecond

// reentryVerdict says who polls a loop's own poller from deeper in the stack.
type reentryVerdict int

const (
	undecided reentryVerdict = iota
	// inCallback says that the stretch goes on.
	inCallback
	// inTurns says that the loop is now run from there, and that the stretch ended at the first such poll.
	inTurns
)

// followReentry has a stretch followed that has polled from deeper in the stack, and would be long
// if those polls were no turns.
func (f *follower) followReentry(pulse *probes.Pulse, now probes.Time) {
	if pulse.Reentered == 0 || f.state != shown {
		return
	}
	if !f.reports() || !f.showsLoopFrame.Load() {
		f.loop.IgnoreReentries()
	}
	if length := now.Sub(pulse.Reentered); length >= f.judge.Threshold/2 {
		f.stretchIsLong(pulse.Reentered, length)
	}
}

// judgeReentry tells the probes whether the stretch goes on, as any does that has not polled.
// If it does not, it is concluded.
func (s *stretch) judgeReentry(seen *probes.Stretch) reentryVerdict {
	f := s.follower
	before, reentered := f.loop.BeforeReentry(s.start)
	if !reentered {
		return inCallback
	}
	verdict := s.weighReentry(before.End, seen.End)
	switch {
	case verdict == inCallback:
		s.reentered = true
		f.loop.JudgeReentry(s.start, true)
	case verdict == inTurns && s.reentered: // the callback has returned, to a loop that polls from as deep
		f.loop.JudgeReentry(s.start, false)
		s.endStall()
	case verdict == inTurns:
		f.loop.JudgeReentry(s.start, false)
		s.conclude(&probes.Notice{Kind: probes.LongStretch, Stretch: before})
	}
	return verdict
}

// weighReentry takes the polls for turns unless a stack from after the first of them shows otherwise.
func (s *stretch) weighReentry(firstPoll, now probes.Time) reentryVerdict {
	f := s.follower
	found, pulse := s.sampling.Findings(), f.loop.Pulse(now)
	verdict := undecided
	if found.Outside > 0 || found.LastAt > firstPoll {
		verdict = shownByPlace(found.Last, pulse.NestedWaits > 0)
	}
	switch {
	case verdict != undecided:
		return verdict
	case s.reentered:
		return inCallback
	}
	nextSample := min(firstPoll.Sub(s.start)/10, time.Second)
	outOfTime := now.Sub(firstPoll) > reentryPatience+nextSample || f.agent.stopping.Err() != nil
	// A turn that is a stall by itself is reported as one, and must not be so twice.
	if outOfTime || pulse.Open > f.judge.Threshold || !f.showsLoopFrame.Load() || f.isOver() {
		return inTurns
	}
	return undecided
}

// shownByPlace reads one stack. If another poller is in use too, a second loop may be that one's.
func shownByPlace(place facts.Place, otherPoller bool) reentryVerdict {
	switch {
	case !place.Known:
		return undecided
	case place.Loops == 0, place.StandsIn, place.Loops == 1 && place.Polling && !place.InMainRun:
		return inTurns
	case place.InMainRun, place.Loops > 1 && !otherPoller:
		return inCallback
	}
	return undecided
}

func (s *stretch) awaitEvidence() {
	select {
	case <-s.sampling.News:
	case <-time.After(sampler.FirstGap):
	}
}

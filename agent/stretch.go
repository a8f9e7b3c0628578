package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

const (
	// sampleGrace is how long past the threshold a stall's first report waits for its first
	// sample, which could show that the loop has merely stopped.
	sampleGrace = 25 * time.Millisecond
	// parkGrace is the same for a worker that is asleep, which most often is merely parked.
	parkGrace = 500 * time.Millisecond
	// noticePatience is how long the probes' account of a stretch's end is waited for.
	noticePatience = 500 * time.Millisecond
	// Where no stack can tell, a thread that has waited on another poller so many times, and
	// for so long, has moved on to it.
	successorWaits = 8
	successorAfter = 5 * time.Second
)

// stretch is a busy stretch that is growing long, and may be a stall. It has a goroutine of its
// own, and its methods take the agent's lock themselves. Its samples are taken apart from that
// goroutine, so that a slow one delays no report.
type stretch struct {
	follower *follower
	start    probes.Time
	// ended gets the probes' account of its end.
	ended    chan probes.Notice
	sampling *sampler.Session
	// isWorkers says that the thread may park, and parkSampled is when a sample last showed it to.
	isWorkers   bool
	parkSampled probes.Time
	// seen is the stretch as last read.
	seen  probes.Stretch
	stall episode.Episode
	// raised says that the stall is open. Unlike the rest, it is guarded by the agent's lock.
	raised bool
	// reentered says that its callback has been seen to poll the loop's own poller.
	reentered bool
}

// follow sees the stretch through to its end. It reports whether the stretch is settled: told as a
// stall, or known to be none. If not, the probes' account may still come, and is then to be told.
func (s *stretch) follow() (settled bool) {
	f := s.follower
	for {
		seen, open := f.loop.OpenStretch(s.start, f.agent.clock.Now())
		if !open {
			return s.awaitNotice()
		}
		verdict := s.judgeReentry(&seen)
		if verdict == inTurns {
			return true
		}
		if verdict == undecided {
			s.awaitEvidence()
			continue
		}
		s.seen = seen
		if f.agent.stopping.Err() != nil {
			if s.isStall() {
				s.stall.Report(s.describe())
			}
			return true
		}
		wait, inLoop := s.review()
		if !inLoop {
			return true
		}
		select {
		case notice := <-s.ended:
			s.conclude(&notice)
			return true
		case <-f.over:
			return s.awaitNotice()
		case <-f.agent.stopping.Done():
		case <-s.sampling.News:
		case <-time.After(wait):
		}
	}
}

// isStall reports whether the stretch has been reported as one.
func (s *stretch) isStall() bool { return s.stall.Open() != nil }

func (s *stretch) exceedsThreshold(seen *probes.Stretch) bool {
	return instrument.Stalled(seen.Length(), s.follower.agent.options.Threshold)
}

// describe returns the stall as last seen.
func (s *stretch) describe() instrument.Event {
	e := s.follower.agent.stallEvent(&s.seen)
	s.sampling.Explain(&e)
	return e
}

// endStall ends the stall as last seen, if the stretch has been reported as one.
func (s *stretch) endStall() {
	if s.isStall() {
		s.stall.Conclude(s.describe())
	}
}

// awaitNotice ends a stretch that is no longer open. The probes send no account of one that stayed
// under the threshold, and may have dropped that of another.
func (s *stretch) awaitNotice() (settled bool) {
	s.sampling.Stop()
	select {
	case notice := <-s.ended:
		s.conclude(&notice)
		return true
	case <-s.follower.over:
	case <-s.follower.agent.stopping.Done():
	case <-time.After(noticePatience):
	}
	if len(s.ended) > 0 {
		s.conclude(new(<-s.ended))
		return true
	}
	settled = s.isStall()
	s.endStall()
	return settled
}

// review reports the open stretch if that is due, and returns when to look again. If the stretch
// turns out to be none of the loop's, it ends it and reports false.
func (s *stretch) review() (wait time.Duration, inLoop bool) {
	threshold, length := s.follower.agent.options.Threshold, s.seen.Length()
	found := s.sampling.Findings()
	if s.parkIfIdle(&found) {
		return 0, true
	}
	switch {
	case found.Outside > 1:
		s.stopAt(max(found.Inside.End, s.start))
		return 0, false
	case !s.exceedsThreshold(&s.seen):
		return threshold - length + time.Microsecond, true
	}
	s.follower.agent.locked(func() { s.checkPoller(found.Last) })
	if s.follower.isOver() {
		s.endStall()
		return 0, false
	}
	switch grace := threshold + s.grace() - length; {
	case s.isStall():
	case grace > 0 && !found.Tried:
		return grace, true
	case found.Outside > 0: // the next sample will tell
		return sampler.FirstGap, true
	case s.threadHasLeft():
		s.stopAt(s.start)
		return 0, false
	}
	s.stall.Observe(s.describe())
	return min(max(length/8, episode.NewsGap), time.Second), true
}

// grace is how long past the threshold the first report waits for the first sample.
func (s *stretch) grace() time.Duration {
	if s.isWorkers && s.follower.loop.Pulse(0).AsleepSince != 0 {
		return parkGrace
	}
	return sampleGrace
}

// threadHasLeft reports whether the thread is exiting or has lost its poller, unseen by the probes.
func (s *stretch) threadHasLeft() bool {
	f := s.follower
	fd := f.loop.Pulse(0).FD
	var left bool
	known := finishes(readPatience, func() {
		left = f.process.host.Exiting(f.loop.TID) || fd >= 0 && f.process.host.PollerClosed(f.loop.TID, fd)
	})
	return known && left
}

// checkPoller ends the loop if its thread has moved on to another poller, or shares its own.
// It needs the agent's lock.
func (s *stretch) checkPoller(place facts.Place) {
	f := s.follower
	if f.isOver() {
		return
	}
	nestedWaits := f.loop.Pulse(0).NestedWaits
	shownByStack := nestedWaits > 0 && place.Known && place.Loops == 1 && place.Polling
	shownByTime := nestedWaits >= successorWaits && s.seen.Length() > successorAfter && !f.showsLoopFrame.Load()
	if !shownByStack && !shownByTime {
		f.shareIfNeeded()
		return
	}
	if !s.raised {
		f.loop.Stop(s.start, s.start)
	}
	f.end()
}

// stopAt says that the loop had stopped by then, and ends its stall there.
func (s *stretch) stopAt(at probes.Time) {
	s.follower.loop.Stop(s.start, at)
	s.follower.agent.locked(s.follower.awaitNextRun)
	if inside := s.sampling.Findings().Inside; s.exceedsThreshold(&inside) {
		s.seen = inside
	}
	s.endStall()
}

// conclude ends the stretch by the probes' account, less any part of it after the loop had stopped.
func (s *stretch) conclude(notice *probes.Notice) {
	s.sampling.Finish()
	found := s.sampling.Findings()
	seenInside := found.Inside.End != 0
	s.seen = notice.Stretch
	if found.Outside > 0 && (seenInside || !s.isStall()) {
		s.seen = found.Inside
	}
	// A stretch that ends with its loop is a stall only if it is known to have been in the loop.
	inLoop := notice.Kind == probes.LongStretch || seenInside
	if s.isStall() || inLoop && s.exceedsThreshold(&s.seen) {
		s.stall.Conclude(s.describe())
	}
}

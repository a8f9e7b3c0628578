package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

const (
	// sampleGrace is how long past the threshold a stall's first report waits for its first
	// sample, which could show that the loop has merely stopped.
	sampleGrace = 25 * time.Millisecond
	// newsGap is the least time between two reports of one stall.
	newsGap = 50 * time.Millisecond
	// A stall is reported again each time that its length has doubled, and at least this often.
	reminderGap = time.Minute
	// noticePatience is how many times, recheckGap apart, the probes' report of a stretch's end
	// is waited for.
	noticePatience = 5
	recheckGap     = 100 * time.Millisecond
	// Where no stack can tell, a thread that has waited on another poller so many times, and
	// for so long, has moved on to it.
	successorWaits = 8
	successorAfter = 5 * time.Second
)

// stretch is a busy stretch that is growing long, and may be a stall.
type stretch struct {
	follower *follower
	start    probes.Time
	id       string
	ended    chan probes.Notice
	inquiry  *inquiry

	// raised says that the stretch has been reported as a stall. It is guarded by the agent's lock.
	raised bool
	// seen is the stretch as last read, and told is its last report.
	seen probes.Stretch
	told *instrument.Event
}

func (f *follower) stretchIsLong(start probes.Time) {
	if !f.reports() || f.stretches[start] != nil || start == f.settled || isClosed(f.over) {
		return
	}
	s := &stretch{follower: f, start: start, id: instrument.NewID(), ended: make(chan probes.Notice, 1)}
	if f.agent.spawn(s.follow) {
		f.stretches[start] = s
	}
}

func (f *follower) stretchEnded(notice probes.Notice) {
	s := f.stretches[notice.Stretch.Start]
	switch {
	case s != nil:
		s.ended <- notice
	case !f.shown && len(f.early) < mostEarly:
		f.early = append(f.early, notice)
	case !f.shown:
		f.agent.drops.early++
	case f.reports() && notice.Kind == probes.LongStretch && notice.Stretch.Start != f.settled:
		// It came and went between two ticks, or before the loop was shown.
		f.publish(stallEvent(instrument.NewID(), instrument.Ended, &notice.Stretch))
	}
}

// stallEvent says what the scheduler knows of a stall.
func stallEvent(id string, state instrument.State, s *probes.Stretch) instrument.Event {
	e := instrument.Event{
		Type: instrument.Stall, ID: id, State: state, Start: s.Start.Wall(), DurationMS: instrument.Ms(s.Length()),
		BeganBeforeAttach: s.BeforeAttach, Breakdown: instrument.InMs(s.Spent),
	}
	e.Cause = instrument.MainCause(e.Breakdown)
	e.Syscall = s.Syscall(e.Cause)
	return e
}

func (f *follower) publish(e instrument.Event) *instrument.Event {
	e.Identity = f.identity()
	f.liveness = instrument.LiveStalled
	if e.State == instrument.Ended {
		if f.stalls == nil {
			f.stalls = map[instrument.Cause]uint64{}
		}
		f.stalls[e.Cause]++
		f.libuv.Stalled(&e)
		if open := f.stretches[f.loop.BusySince()]; open == nil || !open.raised {
			f.liveness = instrument.LiveRunning
		}
	}
	published := f.agent.feed.Publish(e)
	if last := f.lastStall; last == nil || last.ID == e.ID || !e.Start.Before(last.Start) {
		f.lastStall = published
	}
	return published
}

// follow sees the stretch through to its end. Samples are taken apart from it, so that a slow
// one delays no report.
func (s *stretch) follow() {
	f := s.follower
	s.inquiry = inquire(s)
	settled := s.settle()
	s.inquiry.stop()
	f.agent.locked(func() {
		delete(f.stretches, s.start)
		if settled {
			f.settled = max(f.settled, s.start)
		} else if len(s.ended) > 0 {
			f.stretchEnded(<-s.ended)
		}
		f.finish()
	})
}

// settle returns false if the stretch has ended with nothing said of it, by us or by the probes.
func (s *stretch) settle() bool {
	f, a := s.follower, s.follower.agent
	timer := time.NewTimer(0)
	defer timer.Stop()
	for missed := 0; missed < noticePatience; {
		select {
		case notice := <-s.ended:
			s.conclude(&notice)
			return true
		case <-f.over:
			missed = noticePatience
		case <-a.stopping.Done():
			if s.read() && s.raised {
				s.report(instrument.Ongoing, true)
				return true
			}
			missed = noticePatience
		case <-s.inquiry.news:
		case <-timer.C:
		}
		if missed == noticePatience || !s.read() {
			missed++
			s.inquiry.stop()
			timer.Reset(recheckGap)
		} else if wait, goOn := s.review(); goOn {
			timer.Reset(wait)
		} else {
			return true
		}
	}

	select {
	case notice := <-s.ended:
		s.conclude(&notice)
	default:
		if !s.raised {
			return false
		}
		s.report(instrument.Ended, true) // the notice was dropped, so the length is the last that was seen
	}
	return true
}

// read brings seen up to date, and reports whether the stretch is still open.
func (s *stretch) read() bool {
	seen, open := s.follower.loop.OpenStretch(s.start, probes.Now())
	if open {
		s.seen = seen
	}
	return open
}

// review reports the open stretch if that is due. It returns when to look again, or false if the
// stretch is none of the loop's.
func (s *stretch) review() (wait time.Duration, goOn bool) {
	threshold, length := s.follower.agent.options.Threshold, s.seen.Length()
	findings := s.inquiry.findings()
	if findings.outside > 1 {
		s.stopAt(max(findings.lastInside, s.start))
		return 0, false
	}
	if !instrument.Stalled(length, threshold) {
		return threshold - length + time.Microsecond, true
	}
	if !s.stillItsLoop(&findings) {
		return 0, false
	}
	if grace := threshold + sampleGrace - length; !s.raised && (grace > 0 && findings.awaited || findings.outside > 0) {
		return max(grace, firstSampleGap), true
	}
	s.report(instrument.Ongoing, false)
	return min(max(length/8, newsGap), time.Second), true
}

// stillItsLoop checks for the ways in which a thread can leave its loop unseen by the probes,
// and acts on them.
func (s *stretch) stillItsLoop(findings *findings) (still bool) {
	f := s.follower
	pid, tid, pulse := f.loop.Program.PID, f.loop.TID, f.loop.Pulse(0)
	if !s.raised && (identity.Exiting(pid, tid) || pulse.FD >= 0 && identity.PollerClosed(pid, tid, pulse.FD)) {
		s.stopAt(s.start)
		return false
	}
	f.agent.locked(func() {
		moved := pulse.NestedWaits > 0 && findings.last.Known && findings.last.Loops == 1 && findings.last.Polling ||
			pulse.NestedWaits >= successorWaits && s.seen.Length() > successorAfter && !f.framed
		switch {
		case isClosed(f.over):
		case moved:
			if !s.raised {
				f.loop.Stop(s.start, s.start)
			}
			f.end()
		default:
			still = !f.share()
		}
	})
	if !still && s.raised {
		s.report(instrument.Ended, true)
	}
	return still
}

// stopAt says that the loop had stopped by then, and ends its stall there.
func (s *stretch) stopAt(at probes.Time) {
	s.follower.loop.Stop(s.start, at)
	if s.raised {
		if inside := s.inquiry.findings().inside; instrument.Stalled(inside.Length(), s.follower.agent.options.Threshold) {
			s.seen = inside
		}
		s.report(instrument.Ended, true)
	}
}

func (s *stretch) conclude(notice *probes.Notice) {
	s.inquiry.finish()
	findings := s.inquiry.findings()
	s.seen = notice.Stretch
	if findings.outside > 0 && (findings.lastInside != 0 || !s.raised) {
		s.seen = findings.inside
	}
	// A stretch that ends with its loop is a stall only if it is known to have been in the loop.
	inLoop := notice.Kind == probes.LongStretch || findings.lastInside != 0
	if s.raised || inLoop && instrument.Stalled(s.seen.Length(), s.follower.agent.options.Threshold) {
		s.report(instrument.Ended, true)
	}
}

// report publishes the stall as last seen: always if final, and otherwise if there is news.
func (s *stretch) report(state instrument.State, final bool) {
	e := stallEvent(s.id, state, &s.seen)
	if s.told != nil {
		e.Start = s.told.Start
	}
	s.inquiry.explain(&e)
	if !final && s.told != nil && !isNews(s.told, &e) {
		return
	}
	s.follower.agent.locked(func() {
		s.raised = state == instrument.Ongoing
		s.told = s.follower.publish(e)
	})
}

func isNews(told, e *instrument.Event) bool {
	since := e.Duration() - told.Duration()
	if since >= min(max(told.Duration(), time.Second), reminderGap) || len(told.Stack) == 0 && len(e.Stack) > 0 {
		return true
	}
	var was, is instrument.Frame
	if frame := told.Culprit(); frame != nil {
		was = *frame
	}
	if frame := e.Culprit(); frame != nil {
		is = *frame
	}
	return since >= max(newsGap, told.Duration()) &&
		(e.Cause != told.Cause || e.Phase != told.Phase || e.Target != told.Target || is.Function != was.Function)
}

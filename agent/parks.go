package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/probes"
)

// lastParkGap is the longest between two checks of a parked worker.
const lastParkGap = time.Second

// backlog is what waits for the loop of a thread that sleeps on a futex.
type backlog struct {
	timers decode.Timers
	poller proc.Readiness
	// timed says that the sleep has a timeout.
	timed bool
}

// dueSince returns since when the sleep keeps something waiting, and whether it does. first says
// that the thread has not parked before since it last polled.
//
// A pool's worker takes its messages without its loop, so its wake-up stays set, and it may park
// from a timer's callback. So those two count only against a sleep with a timeout, which waits for
// something other than its next task.
func (b backlog) dueSince(now probes.Time, first bool) (since probes.Time, due bool) {
	if next := probes.Time(b.timers.Next); next != 0 && next <= now {
		return next, true
	}
	hinted := b.timers.Firing || b.poller == proc.WakeUp
	return now, b.poller == proc.ReadyForIO || hinted && b.timed && first
}

// parkWatch follows a worker that waits for tasks in Atomics.wait, not in its poller. Once a sample
// has shown where it parks, the probes count those sleeps as waiting, and the work between two of
// them as one stretch. The agent then checks now and then that nothing is due on its loop.
type parkWatch struct {
	// first is when the thread first parked after it had made so many polls.
	first probes.Time
	polls uint64
	// overdue is the start of the latest sleep that was found to keep something waiting.
	overdue probes.Time
	// checked is when nothing was last found due.
	checked  probes.Time
	checking bool
}

// note takes the pulse of a parked thread, and reports whether this is its first park since it polled.
func (w *parkWatch) note(pulse *probes.Pulse) (first bool) {
	if w.first == 0 || w.polls != pulse.Polls {
		w.first, w.polls = pulse.AsleepSince, pulse.Polls
	}
	return w.first == pulse.AsleepSince
}

// nextCheck is half a threshold into each park, and later and later while the thread does not poll.
func (w *parkWatch) nextCheck(pulse *probes.Pulse, threshold time.Duration) probes.Time {
	last := max(w.checked, w.first)
	next := last.Add(max(min(last.Sub(w.first)/4, lastParkGap), threshold/2))
	if w.checked < pulse.AsleepSince {
		return min(next, pulse.AsleepSince.Add(threshold/2))
	}
	return next
}

// readBacklog is as [backlog.dueSince]. It may block, and must be called without the agent's lock.
func (f *follower) readBacklog(pulse *probes.Pulse, first bool) (since probes.Time, due bool) {
	var found backlog
	if !finishes(readPatience, func() { found = f.process.host.Backlog(f.loop.TID, pulse.FD, f.libuv) }) {
		return 0, false
	}
	return found.dueSince(f.agent.clock.Now(), first)
}

// watchPark has a park become a busy stretch once it keeps something waiting.
func (f *follower) watchPark(pulse probes.Pulse, now probes.Time) {
	w := &f.parks
	if !pulse.Parked || w.checking {
		return
	}
	first := w.note(&pulse)
	if now < w.nextCheck(&pulse, f.judge.Threshold) {
		return
	}
	w.checking = f.agent.spawn(func() {
		since, due := f.readBacklog(&pulse, first)
		f.agent.locked(func() {
			w.checking = false
			if !due || f.isOver() {
				w.checked = now
				return
			}
			if w.checked < pulse.AsleepSince { // it was never seen to be harmless
				since = pulse.AsleepSince
			}
			w.overdue = pulse.AsleepSince
			f.loop.Unpark(pulse.AsleepSince, max(since, pulse.AsleepSince))
		})
	})
}

// parkIfIdle has the probes count a worker's park as waiting, if the latest sample shows one with
// nothing due. It reports whether that has ended the stretch.
func (s *stretch) parkIfIdle(found *sampler.Findings) bool {
	f := s.follower
	if found.Last.Park == (probes.ParkMark{}) || !s.isWorkers || found.LastAt == s.parkSampled {
		return false
	}
	s.parkSampled = found.LastAt
	pulse := f.loop.Pulse(0)
	var first, overdue bool
	f.agent.locked(func() { first, overdue = f.parks.note(&pulse), f.parks.overdue == pulse.AsleepSince })
	if pulse.AsleepSince == 0 || overdue {
		return false
	}
	if _, due := f.readBacklog(&pulse, first); due {
		f.agent.locked(func() { f.parks.overdue = pulse.AsleepSince })
		return false
	}
	if pulse.AsleepSince > found.LastAt { // this is a later sleep, perhaps of another kind
		f.loop.Park(found.Last.Park, 0)
		return false
	}
	s.seen, _ = f.loop.OpenStretch(s.start, max(pulse.AsleepSince, s.start))
	f.agent.locked(func() {
		f.loop.Park(found.Last.Park, pulse.AsleepSince)
		now := f.agent.clock.Now()
		f.reading.Busy, f.parks.checked = f.loop.Pulse(now).Busy, now
	})
	return true
}

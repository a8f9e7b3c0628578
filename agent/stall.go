package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

const (
	// calmAfter is how long after its last long stretch a loop's next one is urgent to sample.
	calmAfter = 5 * time.Second
	// mostSettled is how many stretches are remembered, in case the probes' account of one comes late.
	mostSettled = 32
)

// stallWatch is what a follower knows of its loop's stalls.
type stallWatch struct {
	// stretches are the long ones that are being followed, by their start.
	stretches map[probes.Time]*stretch
	// settled has the starts of the latest that need no more following.
	settled []probes.Time
	// refused is the start of the latest that the sampler had no room for.
	refused probes.Time
	// lastLong is when the latest long stretch ended.
	lastLong time.Time
	tally    episode.Tally
}

// isRaised reports whether the stretch with this start has been reported as a stall that goes on.
func (w *stallWatch) isRaised(start probes.Time) bool {
	s := w.stretches[start]
	return s != nil && s.raised
}

// stretchIsLong has an open stretch followed to its end, unless that is being or has been done.
// One for which a storm leaves no room is told only as it ends, from the probes' account.
func (f *follower) stretchIsLong(start probes.Time, length time.Duration) {
	w := &f.stalls
	if !f.reports() || f.isOver() || w.stretches[start] != nil || slices.Contains(w.settled, start) {
		return
	}
	urgent := time.Since(w.lastLong) > calmAfter
	if !f.agent.options.SteadySampling && !f.agent.sampler.Admits(urgent, length) {
		if w.refused != start {
			w.refused = start
			f.agent.drops.unsampled++
		}
		return
	}
	s := &stretch{follower: f, start: start, ended: make(chan probes.Notice, 1), isWorkers: f.housekeeper() != nil}
	s.stall.Publish = func(e instrument.Event) {
		f.agent.locked(func() {
			s.raised = e.State == instrument.Ongoing
			f.publishStall(e)
		})
	}
	request := sampler.Request{
		Stacks: f.stacks(), TID: f.loop.TID, Urgent: urgent, HasLeft: f.hasLeft,
		Steady: f.agent.options.SteadySampling,
		Stretch: func() (seen probes.Stretch, open bool) {
			f.agent.locked(func() { seen, open = f.loop.OpenStretch(start, f.agent.clock.Now()) })
			return seen, open
		},
	}
	started := f.agent.spawn(func() {
		s.sampling = f.agent.sampler.Start(f.agent.stopping, request)
		settled := s.follow()
		s.sampling.Stop()
		f.agent.locked(func() { f.stretchFollowed(s, settled) })
	})
	if started {
		if w.stretches == nil {
			w.stretches = map[probes.Time]*stretch{}
		}
		w.stretches[start] = s
	}
}

func (f *follower) stretchFollowed(s *stretch, settled bool) {
	w := &f.stalls
	delete(w.stretches, s.start)
	w.lastLong = time.Now()
	if settled {
		w.settled = append(w.settled[max(len(w.settled)+1-mostSettled, 0):], s.start)
	} else if len(s.ended) > 0 {
		f.stretchEnded(<-s.ended)
	}
	f.retireIfDone()
}

// stretchEnded takes the probes' exact account of a stretch that was over the threshold.
func (f *follower) stretchEnded(notice probes.Notice) {
	s := f.stalls.stretches[notice.Stretch.Start]
	switch {
	case s != nil:
		if len(s.ended) == 0 { // never block under the lock
			s.ended <- notice
		}
	case f.state < shown && len(f.early) < mostEarly:
		f.early = append(f.early, notice)
	case f.state < shown:
		f.agent.drops.early++
	case f.reports() && notice.Kind == probes.LongStretch && !slices.Contains(f.stalls.settled, notice.Stretch.Start):
		// It came and went between two ticks, in a storm, or before the loop was shown.
		f.stalls.lastLong = time.Now()
		stall, e := episode.Episode{Publish: f.publishStall}, f.agent.stallEvent(&notice.Stretch)
		e.StackNote = "the stall was over before the agent had time to look"
		stall.Conclude(e)
	}
}

// stallEvent says what the scheduler knows of a stall.
func (a *Agent) stallEvent(s *probes.Stretch) instrument.Event {
	e := instrument.Event{
		Type: instrument.Stall, Start: a.clock.Wall(s.Start), DurationMS: instrument.Ms(s.Length()),
		BeganBeforeAttach: s.BeforeAttach, Breakdown: instrument.InMs(s.Spent),
	}
	e.Cause = instrument.MainCause(e.Breakdown)
	e.Syscall = s.Syscall(e.Cause)
	return e
}

// publishStall changes the loop's liveness along with the report, so that the two always agree.
func (f *follower) publishStall(e instrument.Event) {
	f.liveness = instrument.LiveStalled
	if e.State == instrument.Ended {
		f.libuv.Stalled(&e)
		if !f.stalls.isRaised(f.loop.Pulse(0).BusySince) {
			f.liveness = instrument.LiveRunning
		}
	}
	f.publish(e)
}

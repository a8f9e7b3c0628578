package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/sampler"
)

const (
	lookTries = 3
	lookRetry = 30 * time.Millisecond
)

func (f *follower) lookAtStackSoon() {
	pulse := f.loop.Pulse(0)
	f.lookedAt = pulse.BusySince
	f.postponeLook(f.agent.clock.Now())
	go f.lookAtStack(f.process.who, f.stacks(), pulse.FD, f.learnedOn == 0 && f.showsLoopFrame.Load())
}

// lookAtStack readies a loop's process for sampling, and takes one look at its stack. That tells a
// worker from housekeeping, a hand-written loop from the runtime's, and an idle loop from one that
// was found waiting in a nested one. presumed says that showsLoopFrame is set by the runtime's word
// alone. It takes the agent's lock itself.
func (f *follower) lookAtStack(who *runtimes.Process, stacks sampler.Stacks, poller int, presumed bool) {
	a, host := f.agent, f.process.host
	pollers := []int{poller}
	if poller < 0 {
		pollers = host.Pollers()
	}
	if presumed && allPolledByHand(host, who, pollers) {
		f.showsLoopFrame.Store(false)
	}
	var sample sampler.Observation
	for try := 0; try < lookTries && !sample.Place.Known && !sample.Place.InEpoll; try++ {
		time.Sleep(time.Duration(try) * lookRetry)
		a.stackReaders.run(func() {
			if !f.isOver() && a.stopping.Err() == nil {
				stacks.Warm()
				sample = sampler.ObserveOnce(stacks, f.loop.TID)
			}
		})
	}
	place := sample.Place
	// A process forked from a callback has its parent's loop on its stack, and does not run it.
	nested := place.Loops > 1 && place.InEpoll && !host.Forked()

	a.locked(func() {
		if f.isOver() {
			return
		}
		pulse := f.loop.Pulse(0)
		f.learnBounds(&sample, &pulse)
		switch {
		case !place.Known, place.Loops == 0 && f.state < shown: // outside its loop, a stack does not tell
			f.state = max(f.state, awaitingPolls)
		case place.Housekeeping:
			f.dismiss()
		case nested && pulse.Polls == 0 && pulse.FD >= 0: // it was never idle, and is to be found as hung
			f.remove()
			a.adoptHung(map[int]int{f.loop.TID: pulse.FD})
		case f.state != shown:
			f.show()
		}
	})
}

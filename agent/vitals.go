package agent

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// restFor is how long a thread may be between two pollers, as between two calls of asyncio.run,
// and still go on as the same loop.
const restFor = time.Second

// vitals is a loop's running totals, and what is judged from them.
type vitals struct {
	reading  instrument.Reading
	judge    instrument.Judge
	liveness instrument.Liveness
	// idleMetrics is the runtime's trait, which every tick needs.
	idleMetrics bool
	// restSince is when the thread was first seen without a poller, or zero.
	restSince probes.Time
}

// tick looks at the loop, and returns how long its open stretch is.
func (f *follower) tick(now probes.Time, wall time.Time) time.Duration {
	pulse := f.observe(now, wall)
	switch {
	case !pulse.Ended, f.isLoading():
		f.restSince = 0
	case f.restSince == 0:
		f.restSince = now
	case now.Sub(f.restSince) <= restFor:
	case !f.mayResume(&pulse):
		f.end()
	default:
		f.liveness = instrument.LiveExited
	}
	f.watchPark(pulse, now)
	if f.needsLook(&pulse, now) {
		f.lookAtStackSoon()
	}
	if f.state == awaitingPolls {
		f.showIfWorker(&pulse)
	}
	f.followReentry(&pulse, now)
	if pulse.Open >= f.judge.Threshold/2 {
		f.stretchIsLong(pulse.BusySince, pulse.Open)
		if f.state == awaitingPolls && f.lookedAt != pulse.BusySince {
			f.lookAtStackSoon()
		}
	}
	return pulse.Open
}

// mayResume reports whether a loop that has stopped is to be kept, so that it has one summary if
// its thread comes back to it. A thread of Node's has one loop for life, whatever else it polls.
func (f *follower) mayResume(pulse *probes.Pulse) bool {
	if pulse.Gone || f.state != shown {
		return false
	}
	keepsPoller := pulse.Poller != 0 && pulse.NestedWaits == 0
	return keepsPoller || f.process.traits().LoopsOnMainThread
}

// observe reads the loop's pulse, and judges its liveness if it is shown.
func (f *follower) observe(now probes.Time, wall time.Time) probes.Pulse {
	pulse := f.loop.Pulse(now)
	if f.state != shown || f.isOver() {
		return pulse
	}
	before := f.reading.Iterations
	f.addUp(&pulse)
	f.reading.Time = wall
	if f.spin.moving && f.spin.known(now) {
		f.reading.Moved += f.reading.Iterations - before
	}
	reading := f.reading
	if !f.stalls.isRaised(pulse.BusySince) {
		reading.Open = min(reading.Open, f.judge.Threshold) // not known to be a stall
	}
	f.followSpin(f.judge.Observe(reading), now)
	return pulse
}

// addUp brings the loop's totals up to date. None ever falls, even if read in mid-update, but for
// the busy time when a stretch turns out to have been a park, or work after the loop had stopped.
func (f *follower) addUp(pulse *probes.Pulse) {
	r := &f.reading
	r.Open, r.OffCPU = pulse.Open, pulse.Denied
	r.Iterations = max(r.Iterations, pulse.Polls-f.doublePolls(pulse))
	r.Wait, r.Busy = max(r.Wait, pulse.Wait), max(r.Busy, pulse.Busy)
	if pulse.Ended {
		r.Busy = pulse.Busy
	}
}

// doublePolls counts the polls that were only the first half of an iteration.
func (f *follower) doublePolls(pulse *probes.Pulse) uint64 {
	if f.idleMetrics || f.libuv.IdleMetrics() {
		return pulse.Reprobes
	}
	return 0
}

// snapshot takes the little of a snapshot that needs the agent's lock. The function that it returns
// reads the rest from the loop's slot, and needs no lock.
func (f *follower) snapshot(now probes.Time) func() *instrument.Snapshot {
	pulse := f.loop.Pulse(now)
	f.addUp(&pulse)
	id, totals, liveness, recent, quiet := f.identity(), f.reading, f.liveness, f.judge.Recent(), !f.reports()
	stalls, libuv, double := f.stalls.tally, f.libuv, f.doublePolls(&pulse)
	return func() *instrument.Snapshot {
		s := &instrument.Snapshot{
			Identity: id, Time: f.agent.clock.Wall(now), Since: f.since, Liveness: liveness, Recent: recent, Quiet: quiet,
			Iterations: totals.Iterations, Busy: totals.Busy, Wait: totals.Wait, Open: totals.Open,
		}
		stalls.Fill(s)
		f.loop.Fill(s, &pulse, now)
		libuv.Fill(s)
		s.Poll.Zero -= min(s.Poll.Zero, double)
		s.Poll.ByTimeout -= min(s.Poll.ByTimeout, double)
		return s
	}
}

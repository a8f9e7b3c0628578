package agent

import (
	"fmt"
	"maps"
	"time"

	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

const (
	// restFor is how long a thread may be between two pollers, as between two calls of
	// asyncio.run, and still go on as the same loop.
	restFor = time.Second
	// mostEarly bounds the stalls that are kept for a loop that is not yet shown.
	mostEarly = 64
)

// follower follows one loop. All its methods need the agent's lock.
type follower struct {
	agent   *Agent
	process *process
	loop    *probes.Loop
	id      string
	libuv   *libuv.Loop

	// A loop is shown once its process has a name and it is known to be no housekeeping.
	// Until then, early keeps its stalls.
	admitted, shown bool
	early           []probes.Notice
	// framed says that the loop has stopped if its stack has no loop's frame.
	framed bool
	// unplaced says that no stack could tell what the thread is for.
	unplaced bool

	judge     instrument.Judge
	reading   instrument.Reading
	liveness  instrument.Liveness
	restSince probes.Time
	spin      spinWatch

	// stretches are the long ones that are being looked into, by their start.
	stretches map[probes.Time]*stretch
	// settled is the start of the latest that needs no more looking into.
	settled   probes.Time
	stalls    map[instrument.Cause]uint64
	lastStall *instrument.Event
	// over is closed when the probes will say no more of the loop.
	over chan struct{}
}

// follow takes up a loop that the probes have found. It returns nil if there is nothing to follow.
func (a *Agent) follow(loop *probes.Loop) *follower {
	if loop == nil {
		return nil
	}
	p := a.processOf(loop)
	if twin := p.followers[loop.TID]; twin != nil {
		// A scan and the thread's own poll have each claimed a slot, and only one of them is live.
		twin.remove()
		twin.loop.Release()
		loop.Release()
		a.scanSoon()
		return nil
	}
	f := &follower{
		agent: a, process: p, loop: loop, id: p.loopID(loop.TID), liveness: instrument.LiveRunning,
		stretches: map[probes.Time]*stretch{}, over: make(chan struct{}),
	}
	p.followers[loop.TID], a.followers[loop.Key] = f, f
	if p.who != nil {
		f.admit()
	}
	return a.followers[loop.Key]
}

// admit decides what becomes of a loop, now that its process has a name.
func (f *follower) admit() {
	p := f.process
	if f.agent.followers[f.loop.Key] != f {
		return
	}
	f.judge.Threshold, f.judge.Overhead = f.agent.options.Threshold, int(p.who.Runtime.EmptyTurn/(10*time.Microsecond))
	switch {
	case f.admitted:
	case p.treatment == ignored:
		f.dismiss()
	case f.share():
	default:
		f.admitted, f.framed = true, p.who.Runtime.Framed
		if f.mayBeHousekeeping() {
			f.unplaced = isClosed(f.over)
		} else {
			f.show()
		}
		if p.treatment == reported && !isClosed(f.over) {
			p.opened = true
			go f.place(p.who, f.loop.Pulse(0).FD)
		}
		f.finish()
	}
}

func (f *follower) mayBeHousekeeping() bool {
	return f.process.who.Runtime == identity.Node && f.loop.TID != f.loop.Program.PID
}

func (f *follower) show() {
	f.shown = true
	if f.reports() && !isClosed(f.over) {
		var embedder decode.Embedder
		if f.process.who.Runtime == identity.Node {
			embedder = node.Libuv{}
		}
		f.libuv = f.agent.libuv.Join(f.loop, f.identity(), f.process.stacks, embedder)
	}
	f.observe(probes.Now(), time.Now())
	for _, notice := range f.early {
		f.stretchEnded(notice)
	}
	f.early = nil
}

func (f *follower) reports() bool { return f.shown && f.process.treatment == reported }

func (f *follower) identity() instrument.Identity {
	id := f.process.who.Identity
	id.Loop, id.TID = f.id, f.loop.TID
	if f.mayBeHousekeeping() {
		id.Thread = fmt.Sprint("worker ", id.TID)
	} else if id.TID != id.PID {
		id.Thread = fmt.Sprint("thread ", id.TID)
	}
	return id
}

// observe reads the loop's pulse, and judges its liveness.
func (f *follower) observe(now probes.Time, wall time.Time) probes.Pulse {
	pulse := f.loop.Pulse(now)
	switch {
	case !pulse.Ended:
		f.restSince = 0
	case f.restSince == 0:
		f.restSince = now
	case now.Sub(f.restSince) > restFor:
		f.end()
	}
	if f.unplaced && !f.shown && pollsLikeWorker(&pulse) {
		f.show()
	}
	if !f.shown || isClosed(f.over) {
		return pulse
	}

	last := f.reading.Iterations
	if f.read(&pulse, wall); f.spin.moving && f.spin.known(now) {
		f.reading.Moved += f.reading.Iterations - last
	}
	reading := f.reading
	if s := f.stretches[pulse.BusySince]; s == nil || !s.raised {
		reading.Open = min(reading.Open, f.judge.Threshold) // not known to be a stall
	}
	f.followSpin(f.judge.Observe(reading), now)
	return pulse
}

// read brings the loop's totals up to date. None ever falls, even if read in mid-update.
func (f *follower) read(pulse *probes.Pulse, wall time.Time) {
	r := &f.reading
	r.Time, r.Open, r.OffCPU = wall, pulse.Open, pulse.Denied
	r.Iterations = max(r.Iterations, pulse.Polls-f.doublePolls(pulse))
	r.Wait = max(r.Wait, pulse.Wait)
	// Busy does fall when a stretch turns out to have been work after the loop had stopped.
	if r.Busy = max(r.Busy, pulse.Busy); pulse.Ended {
		r.Busy = pulse.Busy
	}
}

// doublePolls counts the polls that were only the first half of an iteration.
func (f *follower) doublePolls(pulse *probes.Pulse) uint64 {
	if f.process.who.Runtime.IdleMetrics || f.libuv.IdleMetrics() {
		return pulse.Reprobes
	}
	return 0
}

func (f *follower) snapshot(now probes.Time) *instrument.Snapshot {
	pulse := f.loop.Pulse(now)
	s := &instrument.Snapshot{
		Identity: f.identity(), Time: now.Wall(), Since: f.loop.Found.Wall(),
		Liveness: f.liveness, Recent: f.judge.Recent(), Quiet: !f.reports(),
		Stalls: maps.Clone(f.stalls), LastStall: f.lastStall,
	}
	f.read(&pulse, f.reading.Time)
	s.Iterations, s.Busy, s.Wait, s.Open = f.reading.Iterations, f.reading.Busy, f.reading.Wait, pulse.Open
	f.loop.Fill(s, &pulse, now)
	f.libuv.Fill(s)
	double := f.doublePolls(&pulse)
	s.Poll.Zero -= min(s.Poll.Zero, double)
	s.Poll.ByTimeout -= min(s.Poll.ByTimeout, double)
	return s
}

// end says that the loop is over. It is summed up once all its stalls have been reported.
func (f *follower) end() {
	if !isClosed(f.over) {
		close(f.over)
	}
	f.finish()
}

func (f *follower) finish() {
	if !isClosed(f.over) || !f.admitted || len(f.stretches) > 0 || f.agent.followers[f.loop.Key] != f {
		return
	}
	pulse := f.loop.Pulse(0)
	if !f.shown && pollsLikeWorker(&pulse) { // it ended before a stack could be taken
		if f.show(); f.agent.followers[f.loop.Key] != f {
			return
		}
	}
	if f.shown {
		f.endSpin()
		f.libuv.Leave()
		f.agent.retire(f.snapshot(probes.Now()))
	}
	f.remove()
	f.loop.Release()
	if after := f.loop.Pulse(0); !after.Ended || after.NestedWaits > 0 && !after.Gone { // it has a new poller
		f.agent.scanSoon()
	}
}

// dismiss has the loop's thread ignored.
func (f *follower) dismiss() {
	f.remove()
	if err := f.loop.Dismiss(); err != nil {
		f.agent.options.Log.Warn("an unwanted loop may be found again", "error", err)
	}
}

func (f *follower) remove() {
	f.libuv.Leave()
	if !isClosed(f.over) {
		close(f.over)
	}
	delete(f.agent.followers, f.loop.Key)
	delete(f.process.followers, f.loop.TID)
}

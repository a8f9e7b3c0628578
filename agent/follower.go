package agent

import (
	"fmt"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// mostEarly bounds the stalls that are kept for a loop that is not yet shown.
const mostEarly = 64

// state is where a follower is in its life. It only moves down this list, and may skip steps.
type state int

const (
	// awaitingName lasts until the loop's process has been read.
	awaitingName state = iota
	// awaitingStack is for a thread that may be its runtime's housekeeping, until its stack tells.
	awaitingStack
	// awaitingPolls is for one whose stack could not tell, until its polls or a later stack do.
	awaitingPolls
	// shown loops are listed, and raise events if their process is treated so.
	shown
	// removed loops have given up their slot.
	removed
)

// follower follows one loop. Its methods need the agent's lock, unless they say otherwise.
//
// A loop's life closes in two steps. end marks it as over. Once its last stretch has been reported,
// retire sums it up and calls remove. A loop that is not wanted is dismissed, or just removed.
type follower struct {
	agent   *Agent
	process *process
	loop    kernelLoop
	id      string
	since   time.Time

	state state
	// over is closed when the probes will say no more of the loop. It is removed once all its
	// stretches have been reported.
	over chan struct{}
	// early keeps the ends of its stalls until it is shown.
	early []probes.Notice
	// lookedAt is the start of the stretch in which its stack was last looked at.
	lookedAt probes.Time

	bounds
	vitals
	libuv  *libuv.Loop
	spin   spinWatch
	stalls stallWatch
	parks  parkWatch
}

// follow takes up a loop that the probes have found. It returns nil if there is nothing to follow.
func (a *Agent) follow(loop kernelLoop) *follower {
	p := a.processOf(loop)
	if twin := p.followers[loop.TID]; twin != nil {
		// A scan and the thread's own poll have each claimed a slot, and only one of them is live.
		twin.remove()
		loop.Release()
		a.scanSoon()
		return nil
	}
	f := &follower{agent: a, process: p, loop: loop, id: p.loopID(loop.TID), since: a.clock.Wall(loop.Found), over: make(chan struct{})}
	f.liveness, f.judge.Threshold, f.spin.Publish = instrument.LiveRunning, a.options.Threshold, f.publish
	p.followers[loop.TID], a.followers[loop.Key] = f, f
	if p.who != nil {
		f.admit()
	}
	return a.followers[loop.Key]
}

// admit decides what becomes of a loop, now that its process has a name.
func (f *follower) admit() {
	p := f.process
	if f.state != awaitingName {
		return
	}
	if p.treatment == ignored {
		f.dismiss()
		return
	}
	f.shareIfNeeded()
	if f.state == removed {
		return
	}
	f.judge.Overhead, f.idleMetrics = p.traits().Overhead, p.traits().IdleMetrics
	f.showsLoopFrame.Store(p.traits().ShowsLoopFrame)
	if p.treatment == reported && !f.isOver() {
		f.lookAtStackSoon()
	}
	if f.housekeeper() != nil {
		f.state = awaitingStack
	} else {
		f.show()
	}
	f.retireIfDone()
}

func (f *follower) stacks() sampler.Stacks {
	p := f.process
	if p.stacks == nil {
		p.stacks = p.host.Stacks(p.who)
	}
	return p.stacks
}

// housekeeper returns the runtime if the loop may be its housekeeping, and otherwise nil.
func (f *follower) housekeeper() runtimes.Housekeeper {
	if f.loop.TID == f.loop.Program.PID {
		return nil
	}
	runtime, _ := f.process.who.Runtime.(runtimes.Housekeeper)
	return runtime
}

// showIfWorker shows a loop that may be housekeeping, if its polls say that it is not.
func (f *follower) showIfWorker(pulse *probes.Pulse) {
	if runtime := f.housekeeper(); runtime == nil || runtime.PollsLikeWorker(pulse.Polls, pulse.ZeroPolls) {
		f.show()
	}
}

func (f *follower) show() {
	f.state = shown
	if f.reports() && !f.isOver() {
		f.libuv = f.loop.JoinLibuv(f.identity(), f.process.who, f.stacks())
	}
	for _, notice := range f.early {
		f.stretchEnded(notice)
	}
	f.early = nil
	now := f.agent.clock.Now()
	f.observe(now, f.agent.clock.Wall(now))
}

func (f *follower) reports() bool { return f.state == shown && f.process.treatment == reported }

// isOver needs no lock.
func (f *follower) isOver() bool { return isClosed(f.over) }

func (f *follower) identity() instrument.Identity {
	id := f.process.who.Identity
	id.Loop, id.TID = f.id, f.loop.TID
	if f.housekeeper() != nil {
		id.Thread = fmt.Sprint("worker ", id.TID)
	} else if id.TID != id.PID {
		id.Thread = fmt.Sprint("thread ", id.TID)
	}
	return id
}

// publish sends a report of any of the loop's faults.
func (f *follower) publish(e instrument.Event) {
	e.Identity, e.Advice = f.identity(), f.process.who.Advice(&e)
	f.stalls.tally.Add(f.agent.feed.Publish(e))
}

// end says that the probes will say no more of the loop.
func (f *follower) end() {
	if !f.isOver() {
		close(f.over)
	}
	f.retireIfDone()
}

// retireIfDone sums up and removes a loop that is over, once nothing more is to be said of it.
func (f *follower) retireIfDone() {
	if !f.isOver() || f.state == awaitingName || f.state == removed || len(f.stalls.stretches) > 0 {
		return
	}
	pulse := f.loop.Pulse(0)
	if f.state != shown { // it ended before a stack could be taken
		f.showIfWorker(&pulse)
	}
	f.retire()
	if after := f.loop.Pulse(0); !after.Ended || after.NestedWaits > 0 && !after.Gone { // it has a new poller
		f.agent.scanSoon()
	}
}

// retire removes the loop, and lists it as exited if it was shown.
func (f *follower) retire() {
	if f.state == shown {
		f.spin.End()
		f.libuv.Leave()
		f.agent.exited.retire(f.snapshot(f.agent.clock.Now())())
	}
	f.remove()
}

// dismiss removes the loop, and has its thread ignored.
func (f *follower) dismiss() {
	if err := f.loop.Dismiss(); err != nil {
		f.agent.options.Log.Warn("an unwanted loop may be found again", "error", err)
	}
	f.remove()
}

// remove gives up the loop's slot. If its thread polls again, it is found as a new loop.
func (f *follower) remove() {
	f.state = removed
	f.end()
	f.spin.End()
	f.libuv.Leave()
	f.loop.Release()
	delete(f.agent.followers, f.loop.Key)
	delete(f.process.followers, f.loop.TID)
	if len(f.process.followers) == 0 {
		f.process.closeStacks()
	}
}

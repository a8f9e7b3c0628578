package agent

import (
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/probes"
)

var (
	pollingInLoop = facts.Place{Known: true, Loops: 1, InEpoll: true, Polling: true, WaitsOn: 3}
	pollingByHand = facts.Place{Known: true, InEpoll: true, WaitsOn: 3}
	parked        = facts.Place{Known: true, Loops: 1, Park: probes.ParkMark{ReturnAddress: 0x1000}}
)

const stallOf300 = "[ongoing 100.001ms work ended 300ms work]"

func TestLoopFrameCountsOnlyWhereTheThreadPollsUnderOne(t *testing.T) {
	pollingAnother := pollingInLoop
	pollingAnother.WaitsOn = 9
	pollingInCoroutine := pollingInLoop
	pollingInCoroutine.InCoroutine = true
	for name, c := range map[string]struct {
		program string
		seen    facts.Place
		want    string
	}{
		"a known runtime that polls by hand": {"python", pollingByHand, stallOf300},
		"a loop on a stack of its own":       {"python", pollingInCoroutine, stallOf300},
		"an unknown one under a loop":        {"other", pollingInLoop, "[]"},
		"a loop that a callback runs":        {"other", pollingAnother, stallOf300},
		"a loop seen outside the poll":       {"other", inLoop, stallOf300},
		"stacks that cannot be read":         {"other", facts.Place{}, stallOf300},
	} {
		inWorld(t, func(w *world) {
			w.start(Targets{Children: true})
			w.pass(time.Second)
			p := w.spawn(1, c.program)
			p.place(1, facts.Place{}) // the first look comes at a bad moment
			loop := p.poll(1, 1)
			w.pass(200 * ms)
			p.place(1, c.seen)
			w.pass(time.Second)
			p.place(1, outsideLoop)
			loop.stall(300 * ms)
			w.expect(name, w.told(), c.want)
		})
	}
}

func TestThreadThatComesBackToItsPollerHasOneSummary(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		p.place(1, outsideLoop)
		loop.begin()
		w.pass(5 * time.Second)
		w.expect("summaries meanwhile", len(w.ended), 0)
		p.place(1, inLoop)
		w.with(func() { loop.pulse.Ended = false })
		loop.stall(300 * ms)
		w.expect("its stall", w.told(), stallOf300)
		loop.exit()
		w.close()
		w.expect("the summaries", len(w.ended), 1)
	})
}

// parkWorker has a Node's worker go to sleep in Atomics.wait.
func (w *world) parkWorker(waiting backlog) (*fakeProcess, *fakeLoop) {
	p, _ := w.watchNode()
	p.place(2, inLoop)
	worker := p.poll(2, 2)
	p.place(2, parked)
	w.with(func() { p.backlog = waiting })
	worker.begin()
	worker.sleep()
	return p, worker
}

func TestParkedWorkerIsStalledOnlyIfSomethingIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		backlog
		want string
	}{
		"nothing":                    {backlog{}, "[]"},
		"a timer that is not due":    {backlog{timers: decode.Timers{Next: 2 * time.Hour}}, "[]"},
		"a pool's stale wake-up":     {backlog{poller: proc.WakeUp}, "[]"},
		"a timer that is due":        {backlog{timers: decode.Timers{Next: time.Hour}}, stallOf300},
		"a descriptor":               {backlog{poller: proc.ReadyForIO}, stallOf300},
		"a message, in a timed wait": {backlog{poller: proc.WakeUp, timed: true}, stallOf300},
	} {
		inWorld(t, func(w *world) {
			_, worker := w.parkWorker(c.backlog)
			w.pass(300 * ms)
			worker.wake()
			worker.poll()
			w.pass(time.Second)
			w.expect(name, w.told(), c.want)
		})
	}
}

func TestParkedWorkerStallsFromWhenItsTimerIsDue(t *testing.T) {
	inWorld(t, func(w *world) {
		_, worker := w.parkWorker(backlog{timers: decode.Timers{Next: time.Hour + 3*time.Second}})
		w.pass(4 * time.Second)
		worker.wake()
		worker.poll()
		w.pass(0)
		w.expect("its end", w.told()[len(w.told())-1], "ended 2s work")
	})
}

func TestWorkBetweenTwoParksIsOneStretch(t *testing.T) {
	inWorld(t, func(w *world) {
		p, worker := w.parkWorker(backlog{})
		for _, work := range []time.Duration{80 * ms, 80 * ms, 300 * ms} {
			w.pass(2 * time.Second)
			p.place(2, inLoop)
			worker.wake()
			w.pass(work)
			p.place(2, parked)
			worker.sleep()
		}
		w.pass(2 * time.Second)
		w.expect("the reports", w.told(), stallOf300)
		w.expect("the loops", w.listed(), "[1 idle 2 idle]")
	})
}

func TestMainThreadNeverParks(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		p.place(1, parked)
		loop.sleep()
		loop.stall(300 * ms)
		w.expect("the reports", w.told(), stallOf300)
	})
}

package agent

import (
	"testing"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/probes"
)

// open has the main thread open a poller, in its script's top-level code.
func (p *fakeProcess) open() {
	p.place(p.pid, facts.Place{Known: true, Stage: facts.Stage{TopLevel: true}})
	p.with(func() {
		p.notify(probes.Notice{Kind: probes.Opened, Poller: probes.NewPoller{PID: p.pid, TID: p.pid, FD: 3, Opened: p.Now()}})
	})
}

func TestCallbackBeforeTheFirstPollHasItsStart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(Targets{})
		w.pass(100 * ms)
		p := w.spawn(7, "node")
		p.open()
		w.pass(308 * ms) // half-way between two glances
		w.expect("loops in start-up", w.listed(), "[]")

		p.place(7, inLoop)
		w.pass(500 * ms)
		w.loops[0].poll()
		w.pass(ms)
		told := w.told()
		w.expect("the last report", told[len(told)-1], "ended 500ms work")
	})
}

func TestLongStartUpIsGlancedAtEverLessOften(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(Targets{})
		w.pass(100 * ms)
		p := w.spawn(7, "node")
		p.open()
		w.pass(200 * lastGlanceGap)
		var before, after int
		w.with(func() { before = p.observed })
		w.pass(10 * lastGlanceGap)
		w.with(func() { after = p.observed })
		w.expect("glances in ten of the longest gaps", after-before, 10)
		w.expect("reports", w.told(), "[]")
	})
}

func TestTopLevelThatGoesOnAwaitingEndsStartUp(t *testing.T) {
	for awaits, want := range map[int]string{1: "[]", 5: stallOf300} {
		inWorld(t, func(w *world) {
			w.start(Targets{})
			w.pass(100 * ms)
			p := w.spawn(7, "node")
			p.open()
			w.pass(50 * ms)
			resumed := inLoop
			resumed.TopLevel = true
			p.place(7, resumed)
			loop := p.poll(7, 1)
			for range awaits - 1 {
				loop.poll()
				loop.stall(50 * ms)
			}
			loop.poll()
			loop.stall(300 * ms)
			w.expect("the reports", w.told(), want)
		})
	}
}

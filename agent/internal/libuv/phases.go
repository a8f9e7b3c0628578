package libuv

import (
	"cmp"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

const (
	waitingForSlot = "not timed yet: other processes have their turn first"
	// fillEvery is how often the gap that is under way is estimated.
	fillEvery = 500 * time.Millisecond
)

// phaseTimer is the [timer] of the phases of a process's loops.
type phaseTimer struct {
	process *process
	started bool
	// window is that of the open window, if any.
	window *uprobes.Window
	note   string
}

// admit starts to time a loop that has turned out to be libuv's.
func (t *phaseTimer) admit(l *Loop) {
	p := t.process
	if t.window != nil {
		l.beginWindow(probes.Now())
	}
	if !t.started {
		t.started = true
		prober{p, t, phasePolicy, p.watcher.phases, p.loopActive, p.library.PhaseTarget}.start(p.library.RunError)
	}
}

func (t *phaseTimer) begin(window *uprobes.Window, now probes.Time) {
	t.window, t.note = window, ""
	for _, l := range t.process.loops {
		if l.state != nil {
			l.beginWindow(now)
		}
	}
}

func (t *phaseTimer) draining() bool { return false }

func (t *phaseTimer) end(now probes.Time) {
	for _, l := range t.process.loops {
		l.endWindow(now)
	}
	t.window = nil
}

func (t *phaseTimer) fail(err error) { t.note = err.Error() }

// loopPhases is what is known of one loop's phases.
type loopPhases struct {
	passes   estimate
	coverage coverage
	// timing says that the open window times the loop. The next three are as of its last reading.
	timing bool
	hits   uint64
	phase  instrument.Phase
	heldUp [instrument.PhaseSlots - 1]time.Duration
	// accounted is the loop's work up to which passes are measured or estimated.
	accounted time.Duration
}

func (l *Loop) beginWindow(now probes.Time) {
	l.fillGap(now)
	l.timing = l.process.programs.AddLoop(l.base.Key)
	if l.timing {
		l.coverage.begin(now)
		l.hits, l.accounted = 0, l.work(now)
		clear(l.heldUp[:])
		l.passes.edit(instrument.PhaseSlots - 1)
	}
}

func (l *Loop) readTimes(now probes.Time) {
	p := l.process
	_, to := p.phases.window.Span(now)
	l.coverage.extend(to, now)
	if hits := p.phases.window.Hits(); hits != l.hits {
		times := new(uprobes.PhaseTimes)
		found := p.programs.ReadLoop(l.base.Key, times)
		if found {
			l.passes.absorb(times.Passes[:], p.watcher.options.Threshold)
			for i, heldUp := range times.HeldUp {
				l.passes.discount(i, heldUp-l.heldUp[i])
			}
			l.hits, l.phase, l.heldUp = hits, times.Phase(), times.HeldUp
		}
	}
}

func (l *Loop) endWindow(now probes.Time) {
	if !l.timing {
		return
	}
	l.readTimes(now)
	// The gap began when the window was exhausted, a moment ago.
	measured, work := l.passes.closeWindow(), l.work(now)
	l.accounted = work - min(now.Sub(l.coverage.to), max(work-l.accounted-measured, 0))
	l.process.programs.RemoveLoop(l.base.Key)
	l.timing, l.phase = false, instrument.NoPhase
}

// fillGap shares out the work since the last window as that window's was shared out.
func (l *Loop) fillGap(now probes.Time) {
	if l.timing || l.coverage.first == 0 {
		return
	}
	l.coverage.until = now
	if work := l.work(now); work > l.accounted {
		if _, sum := totals(l.passes.shape); sum > 0 {
			l.passes.fill(float64(work-l.accounted) / float64(sum))
		}
		l.accounted = work
	}
}

func (l *Loop) countStall(start probes.Time, length time.Duration, phase instrument.Phase) {
	if l.timing {
		l.readTimes(probes.Now())
	}
	// A wall clock's reading has brought the start here, so it is good to some microseconds.
	const slack = time.Millisecond
	timed := l.coverage.from <= start && start.Add(length-slack) <= l.coverage.to
	if !timed && phase != instrument.NoPhase {
		l.passes.edit(instrument.PhaseSlots - 1)
		l.passes.total[phase-1].Durations.Record(length)
	}
}

func (l *Loop) fillPhases(s *instrument.Snapshot, now probes.Time) {
	fresh := l.coverage.share() > 0 && now.Sub(l.coverage.until) < l.process.watcher.idleInterval()
	switch {
	case l.left, l.process.ended, fresh:
	case l.timing:
		l.readTimes(now)
		if s.Open > 0 && l.coverage.to == now {
			s.Phase = l.phase
		}
	case now.Sub(l.coverage.until) >= fillEvery:
		l.fillGap(now)
	}
	s.PhaseShare, s.PhaseNote = l.coverage.share(), l.process.phases.note
	if s.PhaseShare == 0 {
		s.PhaseNote = cmp.Or(s.PhaseNote, waitingForSlot)
		return
	}
	for i := range l.passes.total {
		s.Phases[i+1] = &l.passes.total[i]
	}
	l.passes.shared = true
}

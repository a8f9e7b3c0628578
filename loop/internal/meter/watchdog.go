package meter

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

// longestTick gives the judge several readings a second, whatever the threshold.
const longestTick = 100 * time.Millisecond

// watchdog looks at a loop twice per threshold while it turns, and not at all while it sleeps.
type watchdog struct {
	*Monitor
	c *record.Counters

	// stall follows the stretch under way from when it is first seen to be long.
	stall *stall
	// settled is the start of the last stretch whose end the loop reported.
	settled time.Duration
	spin    episode.Episode
	last    instrument.Reading
	// delay is the time that the loop's thread had waited for a CPU, when last read.
	delay time.Duration
}

func (w *watchdog) run() {
	defer close(w.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-w.roused:
		case <-w.stop:
			w.finish()
			return
		}
		// The loop publishes a new stretch without a fence, so it may miss a flag raised at that
		// instant. The watchdog therefore looks once more after raising it.
		warned := w.dozing.Load()
		next, quiet := w.look()
		if !quiet || !warned {
			w.dozing.Store(quiet)
			timer.Reset(next)
		}
	}
}

// look returns how soon to look again, and whether nothing is going on.
func (w *watchdog) look() (next time.Duration, quiet bool) {
	next = min(w.followStall(), longestTick)
	turning := w.followSpin()
	queued := w.set.starvation.follow(w.Monitor)
	w.region.SetPool(w.set.Pool.Gauges(), Now())
	return max(next, time.Millisecond), !turning && !queued
}

// followStall returns how soon it needs calling again.
func (w *watchdog) followStall() time.Duration {
	// The loop reports an ending before it moves Open on.
	now, start := Now(), w.c.Open
	w.takeEndings()
	if s := w.stall; s != nil && s.start != start {
		s.End() // its ending was lost, or it fell just short by the loop's own clock
		w.stall = nil
	}

	age := max(now-start, 0)
	if start == w.settled || age == 0 {
		return w.threshold / 2
	} else if age < w.threshold/4 {
		return w.threshold/2 - age
	}
	if w.stall == nil {
		w.stall = newStall(w.Monitor, start)
	}
	s := w.stall
	s.look()
	if instrument.Stalled(s.seen-start, w.threshold) {
		s.Observe(s.event(s.seen))
	}
	return max(w.threshold/10, age/20)
}

func (w *watchdog) takeEndings() {
	for len(w.endings) > 0 {
		end := <-w.endings
		s := w.stall
		if s != nil && s.start == end.turn.Start {
			w.stall = nil
		} else {
			s = newStall(w.Monitor, end.turn.Start)
		}
		w.settled = s.start
		s.Conclude(s.ended(end))
	}
}

// followSpin reports whether the loop is turning, or has a spin to be ended.
func (w *watchdog) followSpin() bool {
	if w.c.Iterations-w.last.Iterations > 100 { // fast enough to be a spin on a crowded machine
		delay := readThread(int(w.c.TID)).delay
		w.mu.Lock()
		w.offCPU += min(max(delay-w.delay, 0), time.Since(w.last.Time))
		w.mu.Unlock()
		w.delay = delay
	}

	w.mu.Lock()
	reading, liveness := w.observe()
	var spin instrument.Event
	if liveness == instrument.LiveSpinning {
		spin = w.judge.Spin()
	}
	w.mu.Unlock()

	if open := w.spin.Open(); liveness != instrument.LiveSpinning {
		w.spin.End()
	} else {
		spin.Handle = record.Kind(w.c.Kind).String()
		if open != nil { // by now the loop may have gone on to other work
			spin.Handle = open.Handle
		}
		w.spin.Observe(spin)
	}
	turning := reading.Iterations != w.last.Iterations || reading.Open > 0
	w.last = reading
	return turning || w.spin.Open() != nil
}

// finish ends the events of a loop that has closed.
func (w *watchdog) finish() {
	w.followStall()
	w.spin.End()
	w.set.starvation.leave(w.Monitor)
	w.region.SetPool(w.set.Pool.Gauges(), Now())
}

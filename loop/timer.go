package loop

import (
	"fmt"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
)

// Timer calls a function after a delay, once or repeatedly. Timers run in order of deadline, and
// then of starting. They count from [Loop.Now], and an idle loop wakes for them to the millisecond.
// A timer that is stopped holds nothing and needs no Close.
type Timer struct {
	handle
	fn               func()
	deadline, repeat time.Duration
	// slot is the timer's index in the heap, or one of the constants below.
	slot int
}

const (
	slotNone = -1
	slotDue  = -2 // collected to run in this pass
)

// NewTimer returns a stopped timer that calls fn.
func (l *Loop) NewTimer(fn func()) *Timer {
	return &Timer{handle: handle{loop: l, kind: record.Timer}, fn: fn, slot: slotNone}
}

// After calls fn once, after a delay.
func (l *Loop) After(delay time.Duration, fn func()) (*Timer, error) {
	t := l.NewTimer(fn)
	return t, t.Start(delay, 0)
}

// Every calls fn at an interval, which must be positive.
func (l *Loop) Every(interval time.Duration, fn func()) (*Timer, error) {
	t := l.NewTimer(fn)
	if interval <= 0 {
		return t, t.fail("start", fmt.Errorf("the interval %v is not positive", interval))
	}
	return t, t.Start(interval, interval)
}

// Start starts or restarts the timer. If repeat is positive, the timer is started again with that
// delay before each call, so it does not catch up on calls that it was too late for.
func (t *Timer) Start(delay, repeat time.Duration) error {
	if err := t.usable("start"); err != nil {
		return err
	}
	if t.fn == nil {
		return t.fail("start", errNoCallback)
	}
	t.repeat = repeat
	t.arm(delay)
	return nil
}

func (t *Timer) arm(delay time.Duration) {
	l := t.loop
	t.deadline = l.now + min(max(delay, 0), record.Never-l.now)
	l.timers.schedule(t)
	t.setActive(true)
}

// Again restarts a repeating timer with its interval, and does nothing to any other.
func (t *Timer) Again() error {
	if t.repeat <= 0 {
		return t.usable("start")
	}
	return t.Start(t.repeat, t.repeat)
}

// Repeat returns the timer's interval.
func (t *Timer) Repeat() time.Duration { return t.repeat }

// SetRepeat changes the interval, from the next time that the timer is started again.
func (t *Timer) SetRepeat(repeat time.Duration) { t.repeat = repeat }

// DueIn returns the time left, or zero if the timer is due or stopped.
func (t *Timer) DueIn() time.Duration {
	if !t.active {
		return 0
	}
	return max(t.deadline-t.loop.now, 0)
}

// Stop stops the timer, even if it is due in the pass under way.
func (t *Timer) Stop() {
	if t.slot >= 0 {
		t.loop.timers.remove(t.slot)
	}
	t.slot = slotNone
	t.setActive(false)
}

// Close stops the timer for good.
func (t *Timer) Close() {
	t.Stop()
	t.beginClose()
}

func (t *Timer) String() string {
	if t.fn == nil {
		return t.describe("with no callback")
	}
	return t.describe(fmt.Sprintf("due in %v, %s", t.DueIn(), calling(t.fn)))
}

// runTimers collects the timers that are due before it runs any, so that one which restarts
// itself waits for the next pass.
func (l *Loop) runTimers() {
	if l.due.empty() && !l.timerDue() {
		return
	}
	l.meter.Begin(instrument.Timers)
	for l.timerDue() {
		t := l.timers.entries[0].timer
		t.Stop()
		t.slot = slotDue
		l.due.push(t)
	}
	for !l.due.empty() {
		t := l.due.pop()
		if t.slot != slotDue {
			continue
		}
		t.slot = slotNone
		l.meter.Due(t.deadline)
		if t.repeat > 0 {
			t.arm(t.repeat)
		}
		t.call(meter.PC(t.fn))
		t.fn()
	}
	l.meter.End()
}

func (l *Loop) timerDue() bool { return len(l.timers.entries) > 0 && l.timers.earliest() <= l.now }

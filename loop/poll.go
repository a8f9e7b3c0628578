package loop

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/spin"
)

// A loop is hot while its polls find events without sleeping, and then first tries a poll that
// cannot block. One that could has not slept if it returns within instant, and perEvent more for
// each event. On a slow machine none is so quick, so every probeEvery wake-ups the loop tries anyway.
const (
	instant    = 2 * time.Microsecond
	perEvent   = 250 * time.Nanosecond
	probeEvery = 64
)

// poll waits for events and runs their callbacks. A wait that a signal cuts short is resumed.
func (l *Loop) poll(timeout time.Duration, reason record.Reason) error {
	start := l.now
	l.yield()
	if l.monitor != nil && timeout != 0 {
		pprof.SetGoroutineLabels(l.base) // a callback may have replaced them
	}
	for left := timeout; ; {
		before := l.meter.Now()
		l.meter.Poll(left, reason)
		events, blocked, err := l.wait(left)
		woken := l.inbox.state.Load() == notified

		count, outcome := len(events), meter.ByEvent
		switch {
		case woken:
			count++
		case err != nil:
			outcome = meter.BySignal
		case count == 0:
			outcome = meter.ByTimeout
		}
		l.now = l.meter.Polled(outcome, count, blocked)
		if l.now-before > timeSlice { // the runtime has taken the processor back
			l.yielded = l.now
			spin.Check()
		}
		if err != nil && err != unix.EINTR {
			return fmt.Errorf("poll: %w", err)
		}
		if count > 0 {
			l.hot = !blocked || l.now-before < instant+perEvent*time.Duration(count) || l.io.batch%probeEvery == 0
			l.dispatch(events, woken)
			return nil
		}
		l.hot = false
		if timeout >= 0 {
			left = roundUp(timeout - (l.now - start))
			if left <= 0 {
				return nil
			}
		}
	}
}

// timeSlice is a little less than the time for which Go lets a goroutine run.
const timeSlice = 9 * time.Millisecond

// yield passes through Go's scheduler before the runtime forces it to.
//
// The runtime counts a goroutine in a system call as running. After 10 ms its monitor thread takes
// the processor away, and then wakes every 20 µs for a while, which costs a busy server several
// percent.
func (l *Loop) yield() {
	if l.now-l.yielded > timeSlice {
		l.yielded = l.now
		spin.Check()
		runtime.Gosched()
	}
}

// wait polls, and reports whether it did so in a way that could block.
func (l *Loop) wait(timeout time.Duration) (events []poller.Event, blocked bool, err error) {
	state := &l.inbox.state
	if batch := l.inbox.delivered; batch > 1 && timeout != 0 && (batch < fullBatch || state.Load() != notified) {
		spin.Pause() // more is likely on its way
	}
	l.inbox.delivered = 0
	if timeout == 0 || l.hot || state.Load() == notified {
		if l.io.watched > 0 {
			events, err = l.poller.Wait(0)
		}
		if timeout == 0 || len(events) > 0 || err != nil {
			return events, false, err
		}
	}
	if inFlight := len(l.jobs) - len(l.spareJobs); l.inbox.brisk && inFlight >= briskJobs && state.Load() != notified {
		l.inbox.brisk, timeout = false, briskWait
		l.inbox.setQuota(inFlight / 2)
		defer l.inbox.setQuota(0)
	}
	if !state.CompareAndSwap(awake, asleep) {
		return nil, false, nil
	}
	if ms := int(timeout / time.Millisecond); spin.Alone() {
		// A system call would keep the only processor until the runtime noticed, for up to 20 ms.
		runtime.UnlockOSThread()
		events, err = l.poller.Park(ms)
		runtime.LockOSThread()
		l.meter.Relocked()
	} else {
		events, err = l.poller.Wait(ms)
	}
	state.CompareAndSwap(asleep, awake)
	return events, true, err
}

func (l *Loop) dispatch(events []poller.Event, woken bool) {
	l.meter.Begin(instrument.Poll)
	l.io.batch++
	for l.io.ready = events; len(l.io.ready) > 0; l.io.ready = l.io.ready[1:] {
		e := l.io.ready[0]
		// A descriptor that an earlier callback closed is gone, or belongs to a newer watcher.
		if w := l.io.watchers[e.FD]; w != nil && w.since != l.io.batch {
			if ready := e.Events & (w.interest | poller.Failed | poller.HungUp); ready != 0 {
				w.client.ready(ready)
			}
		}
	}
	if woken {
		l.deliver()
	}
	l.meter.End()
}

// resume makes good what a panic cut short in the last poll phase.
func (l *Loop) resume() {
	for _, e := range l.io.ready {
		if w := l.io.watchers[e.FD]; w != nil {
			l.remind(w)
		}
	}
	l.io.ready = nil
	if l.inbox.interrupted {
		l.wake()
	}
}

package loop

import (
	"testing"
	"time"

	"github.com/loopscope/loopscope/loop/internal/poller"
)

// UsePoller has the loops that a test makes use another poller.
func UsePoller(t *testing.T, open func() (poller.Poller, error)) {
	newPoller = open
	t.Cleanup(func() { newPoller = poller.New })
}

// Simulate gives the loop a clock of the test's own, and returns to it the job of waiting: sleep is
// called with the timeout of each poll that finds nothing ready and would have blocked.
func (l *Loop) Simulate(clock func() time.Duration, sleep func(ms int)) {
	l.meter.Clock = func() time.Duration { return future + clock() }
	l.now, l.poller = l.meter.Clock(), simulated{l.poller, sleep}
}

// future is where simulated time starts, so the watchdog, on the real clock, sees nothing under way.
const future = 1000 * time.Hour

type simulated struct {
	poller.Poller
	sleep func(ms int)
}

func (s simulated) Wait(ms int) ([]poller.Event, error) {
	events, err := s.Poller.Wait(0)
	if len(events) == 0 && ms != 0 {
		s.sleep(ms)
	}
	return events, err
}

func (s simulated) Park(ms int) ([]poller.Event, error) { return s.Wait(ms) }

// Wake has nothing to do, since no wait lasts.
func (simulated) Wake() {}

// Clock returns the loop's time as its clock gave it.
func (l *Loop) Clock() time.Duration { return l.now - future }

// Dozing reports whether the loop's watchdog has found nothing to watch.
func (l *Loop) Dozing() bool { return l.monitor.Dozing() }

// ShrinkReads makes the loop read so many bytes at a time.
func (l *Loop) ShrinkReads(size int) { l.io.buffer = make([]byte, size) }

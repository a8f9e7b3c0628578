package agent

import (
	"time"

	"github.com/loopscope/loopscope/probes"
)

// slowestTick keeps liveness fresh under a long threshold.
const slowestTick = 50 * time.Millisecond

// keepTime reads every loop's pulse, often enough to meet each long stretch half-way to a stall.
func (a *Agent) keepTime() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for tidied := probes.Now(); ; {
		select {
		case <-a.stopping.Done():
			return
		case <-timer.C:
		}
		a.locked(func() { timer.Reset(a.tick()) })
		if now := probes.Now(); now.Sub(tidied) >= time.Second {
			tidied = now
			a.tidy()
		}
	}
}

// tick returns how long the next may wait.
func (a *Agent) tick() time.Duration {
	long, brief := a.options.Threshold/2, a.options.Threshold/10
	next := min(long, slowestTick)
	now := probes.Now()
	wall := now.Wall()
	for _, f := range a.followers {
		pulse := f.observe(now, wall)
		switch {
		case pulse.Open >= long:
			f.stretchIsLong(pulse.BusySince)
		case pulse.Open > brief:
			next = min(next, max(long-pulse.Open, brief))
		}
	}
	a.libuv.Tick(now)
	if err := a.probes.Recycle(); err != nil {
		a.options.Log.Warn("room for one loop is lost", "error", err)
	}
	return next
}

// tidy forgets what has exited. The probes tell of a followed thread's exit; of other processes,
// only /proc does.
func (a *Agent) tidy() {
	var unfollowed []*process
	a.locked(func() {
		a.countDrops()
		a.forgetExited()
		unfollowed = a.unfollowed()
	})
	gone := departed(unfollowed)
	a.locked(func() { a.sweep(gone) })
}

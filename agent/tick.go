package agent

import "time"

// slowestTick keeps liveness fresh under a long threshold.
const slowestTick = 50 * time.Millisecond

// keepTime reads every loop's pulse, often enough to meet each long stretch half-way to a stall,
// and tidies up once a second.
func (a *Agent) keepTime() {
	timer := time.NewTimer(slowestTick)
	defer timer.Stop()
	for tidied := time.Now(); ; {
		a.locked(func() {
			timer.Reset(a.tick())
			if time.Since(tidied) >= time.Second {
				tidied = time.Now()
				a.countDrops()
				a.sweep()
			}
		})
		select {
		case <-a.stopping.Done():
			return
		case <-timer.C:
		}
	}
}

// tick returns how long the next may wait.
func (a *Agent) tick() time.Duration {
	long, brief := a.options.Threshold/2, a.options.Threshold/10
	next := min(long, slowestTick)
	now := a.clock.Now()
	wall := a.clock.Wall(now)
	inStorm := !a.sampler.Admits(false, 0) // most stretches would be met only to be refused
	for _, f := range a.followers {
		open := f.tick(now, wall)
		if open > brief && open < long && !inStorm {
			next = min(next, max(long-open, brief))
		}
	}
	if err := a.kernel.Tick(now); err != nil {
		a.options.Log.Warn("room for one loop is lost", "error", err)
	}
	return next
}

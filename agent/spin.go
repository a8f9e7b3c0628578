package agent

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

// A loop that relays small messages turns as fast as one that spins. What tells them apart is
// whether data moves, and counting that costs every syscall on the host, so it is done in short
// windows and only while some loop turns that fast.
const (
	transferWindow = 40 * time.Millisecond
	windowGap      = 500 * time.Millisecond
	// verdictLife is how long a window's verdict on a loop holds.
	verdictLife = 3 * time.Second
	// fewestPolls is how many polls a window must hold to say anything.
	fewestPolls = 20
)

// spinWatch is what is known of whether a loop spins.
type spinWatch struct {
	episode.Episode
	// suspect says that the loop turns like a spinning one, and wants a window.
	suspect bool
	// judged is when a window last held the loop, and moving says that data moved in it.
	judged probes.Time
	moving bool
}

func (s *spinWatch) known(now probes.Time) bool {
	return s.judged != 0 && now.Sub(s.judged) < verdictLife
}

// followSpin takes the judge's verdict, but for a spin that is yet to be confirmed, and reports spins.
func (f *follower) followSpin(verdict instrument.Liveness, now probes.Time) {
	spin := &f.spin
	spin.suspect = verdict == instrument.LiveSpinning && !spin.known(now)
	if spin.suspect {
		f.agent.countTransfersSoon()
	}
	if verdict != instrument.LiveSpinning || spin.known(now) && !spin.moving {
		f.liveness = verdict
	}
	if f.liveness == instrument.LiveSpinning && f.reports() {
		spin.Observe(f.judge.Spin())
	} else {
		spin.End()
	}
}

func (a *Agent) countTransfersSoon() {
	if !a.countingTransfers {
		a.countingTransfers = a.spawn(a.judgeSuspects)
	}
}

// judgeSuspects holds one window for all loops that may be spinning.
func (a *Agent) judgeSuspects() {
	defer a.locked(func() { a.countingTransfers = false })
	defer a.sleep(windowGap)
	counting, err := a.kernel.CountTransfers()
	if err != nil {
		a.options.Log.Warn("spins cannot be told from work", "error", err)
		a.sleep(time.Hour)
		return
	}
	defer counting.Close() //nolint:errcheck // goes with the agent at the latest

	before := map[*follower]probes.Pulse{}
	a.locked(func() {
		for _, f := range a.followers {
			if f.spin.suspect {
				before[f] = f.loop.Pulse(0)
			}
		}
	})
	a.sleep(transferWindow)
	a.locked(func() {
		for f, then := range before {
			if now := f.loop.Pulse(0); !f.isOver() && now.Polls-then.Polls >= fewestPolls {
				// A poll and its transfer may fall on different turns, as in a relay.
				f.spin.judged, f.spin.moving = a.clock.Now(), 4*(now.Transfers-then.Transfers) >= now.Polls-then.Polls
			}
		}
	})
}

// sleep waits for a while, or until the watching ends.
func (a *Agent) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.stopping.Done():
	}
}

package agent

import (
	"cmp"
	"time"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/probes"
)

const (
	// settleFor is how long a new poller is left alone. Most are polled or closed by then.
	settleFor = 3 * time.Millisecond
	// Glances are glanceGap apart, and further once that is one part in glanceShare of the start-up so far.
	glanceGap, lastGlanceGap = 10 * time.Millisecond, 2 * time.Second
	glanceShare              = 60
	// A callback's start counts as known if it lies between two glances that are no further apart.
	startKnownWithin = 30 * time.Millisecond
	// A loop that has waited for so long is not waiting for its program's modules.
	loadingWaits = 500 * time.Millisecond
	// mostBlind is how many glances in a row may show nothing.
	mostBlind = 8
	// mostOrders is how often the probes are told of a callback. They refuse if the thread has just polled.
	mostOrders = 4
	// mostStartUps is how many are watched at once.
	mostStartUps = 256
)

// startUp watches a thread from when it opens a poller until its loop is under way. No syscall
// marks where start-up ends and a callback begins, so it glances at the thread's stack. It has a
// goroutine of its own, and its methods take the agent's lock themselves.
type startUp struct {
	agent *Agent
	// latest is the last poller that the thread has opened. It is guarded by the agent's lock.
	latest probes.NewPoller

	poller probes.NewPoller
	traits *facts.Traits
	// place and work are what the last glance showed, at the time taken and after so many polls.
	place facts.Place
	work  facts.Work
	taken probes.Time
	polls uint64
	// polled says that the thread had polled a poller that it still had.
	polled bool
	// resumedAt is the count of polls at which the main script's own top level was first seen after an await, or zero.
	resumedAt uint64
	// orders counts how often the probes were told of a callback.
	orders int
	// outside is when the thread was last seen outside a callback, and inside when it was first seen
	// in one after that, or zero.
	outside, inside probes.Time
}

// pollerOpened needs the agent's lock.
func (a *Agent) pollerOpened(poller probes.NewPoller) {
	if s := a.startUps[poller.TID]; s != nil {
		s.latest = poller
		return
	}
	if len(a.startUps) == mostStartUps {
		a.drops.unsampled++
		return
	}
	s := &startUp{agent: a, latest: poller}
	a.startUps[poller.TID] = s
	go s.run() // not a task, since it has nothing to report and its reads may hang
}

// awaitNextRun watches a thread whose loop has returned and left its poller open, as it would a
// new one. It needs the agent's lock.
func (f *follower) awaitNextRun() {
	a, traits, fd := f.agent, f.process.traits(), f.loop.Pulse(0).FD
	if traits.CallsBackFirst && !traits.LoadsInLoop && fd >= 0 {
		a.pollerOpened(probes.NewPoller{PID: f.loop.Program.PID, TID: f.loop.TID, FD: fd, Opened: a.clock.Now()})
	}
}

// isLoading reports whether the loop may have been stopped only for its program's start-up. It needs the agent's lock.
func (f *follower) isLoading() bool {
	return f.agent.startUps[f.loop.TID] != nil && f.state == shown && f.process.traits().LoadsInLoop
}

func (s *startUp) run() {
	for s.takeLatest() {
		time.Sleep(settleFor)
		s.watch()
	}
}

// takeLatest reports false, and forgets the start-up, if there is no poller that has not been watched.
func (s *startUp) takeLatest() (taken bool) {
	s.agent.locked(func() {
		taken = s.latest != s.poller && s.agent.stopping.Err() == nil
		s.poller, s.outside, s.inside = s.latest, s.latest.Opened, 0
		s.place, s.orders = facts.Place{}, 0
		if !taken {
			delete(s.agent.startUps, s.poller.TID)
		}
	})
	return taken
}

// watch reads the process for itself, since one that is starting may yet change its name and its runtime.
func (s *startUp) watch() {
	a, tid := s.agent, s.poller.TID
	if pulse, polled := s.pulse(); polled && !pulse.Ended {
		return
	}
	host := a.host.Process(proc.Process{PID: s.poller.PID})
	var stacks sampler.Stacks
	a.procReaders.run(func() {
		if host.PollerClosed(tid, s.poller.FD) {
			return
		}
		who := host.Identify(host.Name())
		s.traits = who.Runtime.Traits()
		if s.traits.CallsBackFirst && a.options.treat(&who.Identity, s.traits.Design) == reported {
			stacks = host.Stacks(who)
		}
	})
	if stacks == nil {
		return
	}
	defer stacks.Close() //nolint:errcheck // only read
	thread := stacks.Thread(tid)
	defer thread.Close() //nolint:errcheck // only read

	for blind := 0; blind < mostBlind && !host.PollerClosed(tid, s.poller.FD); s.pause() {
		pulse, polled := s.pulse()
		if polled && !pulse.Ended && !s.traits.LoadsInLoop || a.stopping.Err() != nil {
			return
		}
		isAsleep := polled && !pulse.Ended && pulse.BusySince == 0
		if !isAsleep || pulse.Polls != s.polls || !s.place.Known {
			seen := a.sampler.Glance(thread, a.options.SteadySampling, func() { s.taken = a.clock.Now() })
			s.place, s.work, s.polls, s.polled = seen.Place, seen.Work, pulse.Polls, polled
		}
		if !s.place.Known {
			blind++
			continue
		}
		blind = 0
		if done := s.learn(); done {
			a.locked(func() { s.latest = s.poller })
			return
		}
	}
}

func (s *startUp) pause() {
	age := s.agent.clock.Now().Sub(s.poller.Opened)
	select {
	case <-s.agent.stopping.Done():
	case <-time.After(min(max(age/glanceShare, glanceGap), lastGlanceGap)):
	}
}

// follower returns the thread's follower, if it has one. It needs the agent's lock.
func (s *startUp) follower() *follower {
	for _, f := range s.agent.followers {
		if f.loop.TID == s.poller.TID && !f.isOver() {
			return f
		}
	}
	return nil
}

// pulse reports false unless the thread has polled a poller that it still has.
func (s *startUp) pulse() (pulse probes.Pulse, polled bool) {
	s.agent.locked(func() {
		if f := s.follower(); f != nil {
			pulse = f.loop.Pulse(s.agent.clock.Now())
			polled = pulse.FD >= 0
		}
	})
	return pulse, polled
}

// hasWaited reports whether the thread has waited as loading modules does not: for a timer, or for long.
func (s *startUp) hasWaited() bool {
	pulse, polled := s.pulse()
	return polled && !pulse.Ended && (pulse.TimedOut || pulse.Wait > loadingWaits)
}

// learn takes what the last glance has shown, and reports whether start-up is over.
func (s *startUp) learn() (done bool) {
	place := s.place
	isParkedWorker := s.poller.TID != s.poller.PID && place.Park != (probes.ParkMark{})
	if place.Housekeeping || isParkedWorker || place.Loops == 1 && s.hasWaited() {
		return true
	}
	if place.TopLevel && s.work.Chore == "" && s.polled {
		// Top-level code that awaits again and again is the program's work, as in a consumer's for await.
		s.resumedAt = cmp.Or(s.resumedAt, s.polls)
		if s.polls != s.resumedAt {
			return true
		}
	}
	if place.TopLevel {
		s.discount()
	}
	if place.Loops == 0 || place.TopLevel || s.work.Chore != "" || place.Loops == 1 && place.Polling {
		s.outside, s.inside = s.taken, 0
		return false
	}
	if s.inside == 0 {
		s.inside = s.taken
	}
	// A launcher's callbacks only go on to load the program, unless one is a stall by itself.
	isLong := s.agent.clock.Now().Sub(s.inside) >= s.agent.options.Threshold
	if s.work.InUserCode || place.Loops > 1 || isLong {
		return s.adopt()
	}
	return false
}

// discount takes the open stretch for start-up, if it was open when its top-level code was seen.
func (s *startUp) discount() {
	s.agent.locked(func() {
		if f := s.follower(); f != nil {
			if start := f.loop.Pulse(0).BusySince; start != 0 && start < s.taken {
				f.loop.Stop(start, start)
			}
		}
	})
}

// adopt has the probes open a stretch for the callback, and reports whether they had one already.
func (s *startUp) adopt() (done bool) {
	s.agent.locked(func() {
		f := s.follower()
		if f == nil {
			return
		}
		switch pulse := f.loop.Pulse(0); {
		case pulse.Ended:
		case pulse.FD < 0, pulse.NestedWaits > 0, pulse.Reentered != 0, s.polled && s.place.Loops == 1:
			done = true
		case s.place.Loops > 1 && pulse.BusySince == 0 && pulse.Polls == s.polls:
			// The callback's own wait, as in spawnSync, was taken for the loop's.
			if f.loop.Found > s.outside {
				s.inside = min(s.inside, f.loop.Found)
			}
			f.remove()
		}
	})
	if done || s.orders == mostOrders {
		return true
	}
	callback := probes.Callback{FD: s.poller.FD, Since: s.inside, BeforeAttach: true}
	if gap := s.inside.Sub(s.outside); gap <= startKnownWithin {
		callback.Since, callback.BeforeAttach = s.outside.Add(gap/2), false
	}
	s.orders++
	s.agent.scan(probes.Orders{Early: map[int]probes.Callback{s.poller.TID: callback}})
	return false
}

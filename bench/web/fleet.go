package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// fleet is a source of made-up Node.js loops, all busy, with phases, syscalls and a pool.
type fleet struct {
	instrument.Feed
	mu     sync.Mutex
	random *rand.Rand
	loops  []*instrument.Snapshot
}

func newFleet(size int, since time.Time) *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(1, 2))}
	for i := range size {
		f.loops = append(f.loops, &instrument.Snapshot{
			Identity: instrument.Identity{
				Loop: fmt.Sprintf("%016x", f.random.Uint64()), PID: 1000 + i, TID: 1000 + i, Service: fmt.Sprint("service-", i%100),
				Script: "server.js", Executable: "node", Runtime: "node", RuntimeVersion: "22.1.0",
			},
			Since: since, Time: since, Liveness: instrument.LiveRunning, PhaseShare: 1,
			Spent: map[instrument.Cause]time.Duration{}, Blocked: map[string]time.Duration{},
		})
	}
	return f
}

func (f *fleet) Drops() map[string]uint64 { return nil }

func (f *fleet) Loops() []*instrument.Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	loops, now := make([]*instrument.Snapshot, len(f.loops)), time.Now()
	for i, l := range f.loops {
		f.loops[i] = f.after(l, now)
		loops[i] = f.loops[i]
	}
	return loops
}

// after returns the snapshot that follows l.
func (f *fleet) after(l *instrument.Snapshot, now time.Time) *instrument.Snapshot {
	s := *l
	s.Time, s.Spent, s.Blocked, s.Recent = now, maps.Clone(l.Spent), maps.Clone(l.Blocked), f.random.Float64()*0.8
	busy := time.Duration(s.Recent * float64(now.Sub(l.Time)))
	s.Busy, s.Wait = s.Busy+busy, s.Wait+now.Sub(l.Time)-busy
	for doubling := range 10 {
		s.Stretches.Record(time.Duration((20e3 + f.random.IntN(20e3)) << doubling))
	}
	p := &s.Poll
	for _, count := range []*uint64{&s.Iterations, &s.Events, &p.Zero, &p.Finite, &p.ByEvent, &p.ByTimeout} {
		*count += f.random.Uint64N(1000)
	}
	p.Lateness.Record(time.Duration(f.random.IntN(1e6)))
	for _, cause := range []instrument.Cause{instrument.CauseCPU, instrument.CauseIO, instrument.CausePreempted} {
		s.Spent[cause] += busy / 3
	}
	for _, syscall := range []string{"read", "write", "futex"} {
		s.Blocked[syscall] += busy / 9
	}
	for _, phase := range []instrument.Phase{instrument.Timers, instrument.Poll, instrument.Check} {
		s.Phases[phase] = new(instrument.PhaseStats)
		if before := l.Phases[phase]; before != nil {
			*s.Phases[phase] = *before
		}
		s.Phases[phase].Durations.Record(busy / 3)
	}
	s.Pool = &instrument.Pool{Threads: 4, Busy: f.random.IntN(5), Queued: f.random.IntN(3), DepthKnown: true}
	return &s
}

// stall returns one of a loop's five kinds of stall, with a stack of 24 frames and some samples.
func (f *fleet) stall(loop int, start time.Time) instrument.Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := f.random.IntN(5)
	e := instrument.Event{
		Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ended, Start: start, Identity: f.loops[loop].Identity,
		DurationMS: 100 + 300*f.random.ExpFloat64(), Phase: instrument.Poll, Cause: []instrument.Cause{instrument.CauseCPU, instrument.CauseIO}[kind%2],
	}
	e.Breakdown = map[instrument.Cause]float64{e.Cause: e.DurationMS}
	for depth := range 24 {
		e.Stack = append(e.Stack, instrument.Frame{
			Function: fmt.Sprintf("handler%d_%d", kind, depth), File: fmt.Sprintf("/srv/app/lib/module%d.js", depth), Line: 1 + f.random.IntN(500), User: depth > 3,
		})
	}
	for depth := range 4 {
		e.Samples = append(e.Samples, instrument.Sample{Stack: e.Stack[depth:], Count: 4 - depth})
	}
	e.Seal(start)
	return e
}

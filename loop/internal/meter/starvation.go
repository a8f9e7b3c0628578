package meter

import (
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

// Backlog describes the wait for a pool's threads since it was last described.
type Backlog struct {
	// Waiting is the job that has been queued longest, and Served the one that had waited longest
	// of those that have left the queue. The Monitor of each is nil if there is none.
	Waiting, Served Wait
	// MaxQueued is the deepest that the queue has been.
	MaxQueued, Threads int
	// Running lists the jobs that hold threads.
	Running []Running
}

// Wait is a job's time in the queue.
type Wait struct {
	Monitor  *Monitor
	From, To time.Duration
}

// Running is a job that holds a thread. PC is its function, for user work.
type Running struct {
	Kind record.Kind
	PC   uintptr
}

func (w Wait) starved() bool {
	return w.Monitor != nil && instrument.Starved(w.To-w.From, w.Monitor.threshold)
}

// starvation follows a pool for all of its loops' watchdogs, so that one shortage is one event.
// It belongs to the loop whose job first waited too long.
type starvation struct {
	mu         sync.Mutex
	owner      *Monitor
	event      instrument.Event
	start, end time.Duration
	told       bool
	// holders is what held the threads when a job was last seen waiting.
	holders   instrument.Starvation
	maxQueued int
}

// follow looks at the pool for m's watchdog, and reports whether that must look again.
func (s *starvation) follow(m *Monitor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := m.set.Pool.Backlog()
	s.maxQueued = max(s.maxQueued, b.MaxQueued)
	if b.Waiting.Monitor != nil {
		s.holders = holders(b)
	}
	for _, w := range []Wait{b.Served, b.Waiting} {
		if w.starved() {
			s.extend(w, b.Threads)
		}
	}

	switch {
	case s.owner == nil:
		if b.Waiting.Monitor == nil {
			s.holders, s.maxQueued = instrument.Starvation{}, 0
		}
	case s.owner != m:
	case !b.Waiting.starved() && (!b.Served.starved() || b.Waiting.Monitor == nil):
		s.report(instrument.Ended)
	case !s.told:
		s.report(instrument.Ongoing)
	}
	return s.owner == m || b.Waiting.Monitor != nil
}

func (s *starvation) extend(w Wait, threads int) {
	if s.owner == nil {
		s.owner, s.start, s.told = w.Monitor, w.From, false
		s.event = instrument.Event{Type: instrument.PoolStarved, ID: instrument.NewID(), Start: wall(w.From), Starvation: s.holders}
		s.owner.Rouse()
	}
	s.end = max(s.end, w.To)
	s.event.Threads, s.event.MaxQueued = threads, s.maxQueued
	s.event.MaxWaitMS = max(s.event.MaxWaitMS, instrument.Ms(w.To-w.From))
}

func (s *starvation) report(state instrument.State) {
	s.event.State, s.event.DurationMS = state, instrument.Ms(s.end-s.start)
	s.owner.publish(s.event)
	s.told = true
	if state == instrument.Ended {
		s.owner, s.holders, s.maxQueued = nil, instrument.Starvation{}, 0
	}
}

// leave ends the event of a loop that has closed, and whose jobs have therefore left the queue.
func (s *starvation) leave(m *Monitor) {
	s.follow(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == m {
		s.report(instrument.Ended)
	}
}

func holders(b Backlog) (h instrument.Starvation) {
	counts := map[Running]time.Duration{}
	for _, job := range b.Running {
		counts[job]++
		h.Workers = append(h.Workers, instrument.Worker{Job: job.Kind.Job()})
	}
	if len(counts) == 0 {
		return h
	}
	holder := most(counts)
	h.HeldBy = holder.Kind.Job()
	if holder.PC != 0 {
		h.Work = Function(holder.PC).Function
	}
	h.LookupsCapped = holder.Kind == record.DNS && len(b.Running) < b.Threads && int(counts[holder]) >= (b.Threads+1)/2
	return h
}

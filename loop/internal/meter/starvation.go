package meter

import (
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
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
	mu      sync.Mutex
	owner   *Monitor
	episode episode.Episode
	// start and end span the waits that belong to the shortage.
	start, end time.Duration
	// facts has the longest wait and deepest queue so far, and what last held the threads.
	facts instrument.Starvation
}

// follow looks at the pool for m's watchdog, and reports whether that must look again.
func (s *starvation) follow(m *Monitor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := m.set.Pool.Backlog()
	s.facts.Threads, s.facts.MaxQueued = b.Threads, max(s.facts.MaxQueued, b.MaxQueued)
	waiting := b.Waiting.Monitor != nil
	if waiting && (s.owner == nil || s.facts.HeldBy == "") {
		s.noteHolders(b)
	}
	s.extend(b.Served)
	s.extend(b.Waiting)

	switch {
	case s.owner == nil && !waiting:
		s.facts = instrument.Starvation{}
	case s.owner != m:
	case b.Waiting.starved() || b.Served.starved() && waiting:
		s.episode.Observe(s.event())
	default:
		s.conclude()
	}
	return s.owner == m || waiting
}

// extend adds a wait to the shortage, if it is long enough to be one.
func (s *starvation) extend(w Wait) {
	if !w.starved() {
		return
	}
	if s.owner == nil {
		s.owner, s.start, s.episode.Publish = w.Monitor, w.From, w.Monitor.publish
		s.owner.Rouse()
	}
	s.end, s.facts.MaxWaitMS = max(s.end, w.To), max(s.facts.MaxWaitMS, instrument.Ms(w.To-w.From))
}

func (s *starvation) event() instrument.Event {
	return instrument.Event{Type: instrument.PoolStarved, Start: wall(s.start), DurationMS: instrument.Ms(s.end - s.start), Starvation: s.facts}
}

func (s *starvation) conclude() {
	s.episode.Conclude(s.event())
	s.owner, s.facts = nil, instrument.Starvation{}
}

// leave ends the event of a loop that has closed, and whose jobs have therefore left the queue.
func (s *starvation) leave(m *Monitor) {
	s.follow(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == m {
		s.conclude()
	}
}

func (s *starvation) noteHolders(b Backlog) {
	if len(b.Running) == 0 {
		return
	}
	h := &s.facts
	h.Workers, h.Work = nil, ""
	counts := map[Running]time.Duration{}
	for _, job := range b.Running {
		counts[job]++
		h.Workers = append(h.Workers, instrument.Worker{Job: job.Kind.Job()})
	}
	holder := most(counts)
	h.HeldBy = holder.Kind.Job()
	if holder.PC != 0 {
		h.Work = Function(holder.PC).Function
	}
	h.LookupsCapped = holder.Kind == record.DNS && len(b.Running) < b.Threads && int(counts[holder]) >= (b.Threads+1)/2
}

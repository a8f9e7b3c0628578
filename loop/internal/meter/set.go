package meter

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

// A set lists its last keepExited closed loops, each for keepExitedFor.
const (
	keepExited    = 16
	keepExitedFor = 5 * time.Minute
)

// Pool is what the instrument needs of the thread pool.
type Pool interface {
	Gauges() record.Gauges
	// Backlog describes the wait for threads, and forgets the jobs that have left the queue.
	Backlog() Backlog
}

// Set is the loops that share a thread pool. It is an [instrument.TraceSource].
type Set struct {
	// Pool must be set before use.
	Pool Pool

	feed       episode.Feed
	lost       atomic.Uint64
	starvation starvation

	// mu is taken before a monitor's.
	mu     sync.Mutex
	live   []*Monitor
	exited []*instrument.Snapshot
	jobs   record.Jobs // of the loops that have closed
	tracer *instrument.Tracer
}

func (s *Set) add(m *Monitor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.tracer.Store(s.tracer)
	s.live = append(s.live, m)
}

// retire ends all reading of a loop's counters.
func (s *Set) retire(m *Monitor, final *instrument.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.final = final
	s.jobs.Merge(&m.reader.Counters.Jobs)
	s.live = slices.DeleteFunc(s.live, func(other *Monitor) bool { return other == m })
	s.exited = append(slices.Delete(s.exited, 0, max(len(s.exited)+1-keepExited, 0)), final)
}

func (s *Set) pool() *instrument.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs := s.jobs
	for _, m := range s.live {
		jobs.Merge(&m.reader.Counters.Jobs)
	}
	return s.Pool.Gauges().Pool(&jobs)
}

// Loops returns a snapshot of every loop, recently closed ones too.
func (s *Set) Loops() []*instrument.Snapshot {
	pool := s.pool()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exited = slices.DeleteFunc(s.exited, func(last *instrument.Snapshot) bool { return time.Since(last.Time) > keepExitedFor })
	var loops []*instrument.Snapshot
	for _, m := range s.live {
		loops = append(loops, m.snapshot(pool))
	}
	return append(loops, s.exited...)
}

// Subscribe starts a subscription to the notices of all the loops.
func (s *Set) Subscribe(buffer int) *instrument.Subscription { return s.feed.Subscribe(buffer) }

// Drops counts what the set could not keep.
func (s *Set) Drops() map[string]uint64 { return drops(&s.feed, s.lost.Load()) }

// Trace has all the loops, present and future, offer their traces to t until stop is called.
func (s *Set) Trace(t *instrument.Tracer) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracer = t
	for _, m := range s.live {
		m.tracer.Store(t)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.tracer == t {
			s.tracer = nil
		}
		for _, m := range s.live {
			m.tracer.CompareAndSwap(t, nil)
		}
	}
}

package otelloop

import (
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// sameStart is how far apart two readings of one process's start may be.
const sameStart = 10 * time.Millisecond

// memory keeps series steady where a source wavers. A receiver takes the least move of a start
// time, or the least fall of a total, for a restart, and counts the whole total again.
// It is safe for concurrent use.
type memory struct {
	mu     sync.Mutex
	byLoop map[string]*remembered
}

// remembered is what was first reported of a loop, and the highest that its provisional totals have been.
type remembered struct {
	pid                 int
	since, processStart time.Time
	peaks               []dataPoint
	// missed counts the latest calls of pin that did not list the loop.
	missed int
}

// pin gives each snapshot the start times that its loop and its process first had, by replacing
// it with a copy if they differ. It forgets the loops that are no longer listed.
func (m *memory) pin(loops []*instrument.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	starts := map[int]time.Time{} // of the latest process with each pid
	for loop, first := range m.byLoop {
		first.missed++
		if first.missed > forgetAfter {
			delete(m.byLoop, loop)
		} else if first.processStart.After(starts[first.pid]) {
			starts[first.pid] = first.processStart
		}
	}
	for i, s := range loops {
		// Round(0) drops the monotonic reading, by which times that are exported differently can be equal.
		since, processStart := s.Since.Round(0), s.ProcessStart.Round(0)
		first := m.byLoop[s.Loop]
		if first == nil {
			if processStart.Sub(starts[s.PID]).Abs() >= sameStart {
				starts[s.PID] = processStart
			}
			first = &remembered{pid: s.PID, since: since, processStart: starts[s.PID]}
			m.byLoop[s.Loop] = first
		}
		first.missed = 0
		if !since.Equal(first.since) || !processStart.Equal(first.processStart) {
			loops[i] = new(*s)
			loops[i].Since, loops[i].ProcessStart = first.since, first.processStart
		}
	}
}

// hold raises a pinned loop's provisional points to their peaks, in place. So a total that the
// source has revised stays level until it has caught up.
func (m *memory) hold(loop string, points []dataPoint) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.byLoop[loop]
	if known == nil { // it has ended, and other readers have outrun this one
		return
	}
	for i := range points {
		p := &points[i]
		if !p.metric.provisional {
			continue
		}
		if j := slices.IndexFunc(known.peaks, p.sameSeries); j >= 0 {
			p.raise(&known.peaks[j])
			known.peaks[j] = *p
		} else {
			known.peaks = append(known.peaks, *p)
		}
	}
}

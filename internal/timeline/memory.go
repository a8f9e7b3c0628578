package timeline

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// What a Memory holds before it forgets its oldest.
const (
	memoryEvents = 1000
	memoryLoops  = 2000
	memoryBins   = 50_000 // of each step
)

// Memory is a [History] of bounded size that lasts as long as the process. The zero value is ready.
type Memory struct {
	mu     sync.Mutex
	events latest[string, *instrument.Event]
	loops  latest[string, StoredLoop]
	bins   map[time.Duration]*latest[binKey, Packed]
}

type binKey struct {
	loop  string
	start int64
}

// latest is a map that forgets the keys that it has known longest.
type latest[K comparable, V any] struct {
	values map[K]V
	order  []K
}

// put stores a value and returns how many others were forgotten to make room.
func (l *latest[K, V]) put(key K, value V, limit int) (forgot uint64) {
	if l.values == nil {
		l.values = map[K]V{}
	}
	if _, known := l.values[key]; !known {
		l.order = append(l.order, key)
	}
	l.values[key] = value
	if len(l.order) <= limit {
		return 0
	}
	delete(l.values, l.order[0])
	l.order = l.order[1:]
	return 1
}

// SaveEvents implements [History].
func (m *Memory) SaveEvents(events []*instrument.Event) error {
	m.keep(events)
	return nil
}

// keep stores events and returns how many older ones made room.
func (m *Memory) keep(events []*instrument.Event) (forgot uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range events {
		forgot += m.events.put(e.ID, e, memoryEvents)
	}
	return forgot
}

// forget removes these very reports, and leaves any that have replaced them.
func (m *Memory) forget(events []*instrument.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range events {
		if m.events.values[e.ID] == e {
			delete(m.events.values, e.ID)
		}
	}
	m.events.order = slices.DeleteFunc(m.events.order, func(id string) bool { return m.events.values[id] == nil })
}

func (m *Memory) allEvents() []*instrument.Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.events.values))
}

// SaveLoops implements [History].
func (m *Memory) SaveLoops(loops []instrument.Summary) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, loop := range loops {
		firstSeen := loop.Start
		if before, ok := m.loops.values[loop.Loop]; ok {
			firstSeen = earliestOf(firstSeen, before.FirstSeen)
		}
		m.loops.put(loop.Loop, StoredLoop{loop, firstSeen}, memoryLoops)
	}
	return nil
}

// SaveBins implements [History].
func (m *Memory) SaveBins(bins []Bin) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bins == nil {
		m.bins = map[time.Duration]*latest[binKey, Packed]{}
	}
	for _, bin := range bins {
		if m.bins[bin.Step] == nil {
			m.bins[bin.Step] = new(latest[binKey, Packed])
		}
		tier, key := m.bins[bin.Step], binKey{bin.Loop, bin.Start.Unix()}
		tier.put(key, MergePacked(tier.values[key], bin.Measures), memoryBins)
	}
	return nil
}

// Expire implements [History]. A Memory forgets only to make room.
func (m *Memory) Expire(context.Context, time.Time) error { return nil }

// Event implements [History].
func (m *Memory) Event(_ context.Context, id string) (*instrument.Event, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.events.values[id], nil
}

// Events implements [History].
func (m *Memory) Events(_ context.Context, filter Filter, after Cursor, limit int) ([]*instrument.Event, error) {
	events := first(slices.DeleteFunc(m.allEvents(), func(e *instrument.Event) bool {
		return !filter.matches(e) || after != Cursor{} && after.compare(CursorAt(e)) >= 0
	}), newestFirst, limit)
	for i, e := range events {
		events[i] = brief(e)
	}
	return events, nil
}

// Problems implements [History].
func (m *Memory) Problems(_ context.Context, filter Filter, limit int) ([]*Problem, error) {
	var problems []*Problem
	for _, e := range m.allEvents() {
		if filter.matches(e) {
			problems = append(problems, ProblemOf(e))
		}
	}
	return rank(problems, limit), nil
}

// Loop implements [History].
func (m *Memory) Loop(_ context.Context, id string) (*StoredLoop, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if loop, ok := m.loops.values[id]; ok {
		return &loop, nil
	}
	return nil, nil
}

// Loops implements [History].
func (m *Memory) Loops(_ context.Context, filter Filter, limit int) ([]*StoredLoop, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var loops []*StoredLoop
	for _, loop := range m.loops.values {
		if loop.FirstSeen.Before(filter.To) && !loop.Time.Before(filter.From) && is(filter.Service, loop.Service) {
			loops = append(loops, &loop)
		}
	}
	return first(loops, func(a, b *StoredLoop) int { return b.Time.Compare(a.Time) }, limit), nil
}

// Bins implements [History].
func (m *Memory) Bins(_ context.Context, loop string, step time.Duration, from, to time.Time) ([]Bin, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var bins []Bin
	if tier := m.bins[step]; tier != nil {
		for _, key := range tier.order {
			if start := time.Unix(key.start, 0); key.loop == loop && !start.Before(from) && start.Before(to) {
				bins = append(bins, Bin{loop, step, start, tier.values[key]})
			}
		}
	}
	return bins, nil
}

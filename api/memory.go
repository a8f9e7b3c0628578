package api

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
	loops  latest[string, remembered]
	bins   map[time.Duration]*latest[binKey, Packed]
}

type remembered struct {
	instrument.Summary
	firstSeen time.Time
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

// put stores a value and reports whether another was forgotten to make room.
func (l *latest[K, V]) put(key K, value V, limit int) (forgot bool) {
	if l.values == nil {
		l.values = map[K]V{}
	}
	if _, known := l.values[key]; !known {
		l.order = append(l.order, key)
	}
	l.values[key] = value
	if forgot = len(l.order) > limit; forgot {
		delete(l.values, l.order[0])
		l.order = l.order[1:]
	}
	return forgot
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
		if m.events.put(e.ID, e, memoryEvents) {
			forgot++
		}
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
			firstSeen = earliestOf(firstSeen, before.firstSeen)
		}
		m.loops.put(loop.Loop, remembered{loop, firstSeen}, memoryLoops)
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
		tier.put(key, MergePacked(tier.values[key], bin.Point), memoryBins)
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
		return !filter.matches(e) || after != Cursor{} && after.compare(cursorAt(e)) >= 0
	}), NewestFirst, limit)
	for i, e := range events {
		events[i] = Brief(e)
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
func (m *Memory) Loop(_ context.Context, id string) (*instrument.Summary, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if loop, ok := m.loops.values[id]; ok {
		return &loop.Summary, nil
	}
	return nil, nil
}

// FirstSeen implements [History].
func (m *Memory) FirstSeen(_ context.Context, id string) (time.Time, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.loops.values[id].firstSeen, nil
}

// Loops implements [History].
func (m *Memory) Loops(_ context.Context, filter Filter, limit int) ([]instrument.Summary, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var loops []instrument.Summary
	for _, loop := range m.loops.values {
		if loop.firstSeen.Before(filter.To) && !loop.Time.Before(filter.From) && is(filter.Service, loop.Service) {
			loops = append(loops, loop.Summary)
		}
	}
	return first(loops, func(a, b instrument.Summary) int { return b.Time.Compare(a.Time) }, limit), nil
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

package timeline

import (
	"context"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/instrument"
)

// What a Memory holds before it forgets that which was saved longest ago.
const (
	memoryEvents = 1000
	memoryLoops  = 2000
	memoryBins   = 50_000 // of each step
)

// Memory is a [History] of bounded size that lasts as long as the process.
type Memory struct {
	// writing is held for each change. Reads need no lock.
	writing sync.Mutex
	events  *lru.Cache[string, *instrument.Event]
	loops   *lru.Cache[string, *StoredLoop]
	bins    map[time.Duration]*lru.Cache[binKey, Packed]
}

type binKey struct {
	loop  string
	start int64
}

// NewMemory returns an empty history.
func NewMemory() *Memory {
	m := &Memory{bins: map[time.Duration]*lru.Cache[binKey, Packed]{}}
	m.events, _ = lru.New[string, *instrument.Event](memoryEvents) // only a size below one fails
	m.loops, _ = lru.New[string, *StoredLoop](memoryLoops)
	for _, tier := range Tiers {
		m.bins[tier.Step], _ = lru.New[binKey, Packed](memoryBins)
	}
	return m
}

// SaveEvents implements [History].
func (m *Memory) SaveEvents(events []*instrument.Event) error {
	m.keep(events)
	return nil
}

// keep stores events and returns how many older ones made room.
func (m *Memory) keep(events []*instrument.Event) (forgot uint64) {
	m.writing.Lock()
	defer m.writing.Unlock()
	for _, e := range events {
		if evicted := m.events.Add(e.ID, e); evicted {
			forgot++
		}
	}
	return forgot
}

// forget removes these very reports, and leaves any that have replaced them.
func (m *Memory) forget(events []*instrument.Event) {
	m.writing.Lock()
	defer m.writing.Unlock()
	for _, e := range events {
		if kept, _ := m.events.Peek(e.ID); kept == e {
			m.events.Remove(e.ID)
		}
	}
}

// SaveLoops implements [History].
func (m *Memory) SaveLoops(loops []instrument.Summary) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	for _, loop := range loops {
		firstSeen := loop.Start
		if before, ok := m.loops.Peek(loop.Loop); ok {
			firstSeen = earliestOf(firstSeen, before.FirstSeen)
		}
		m.loops.Add(loop.Loop, &StoredLoop{loop, firstSeen})
	}
	return nil
}

// SaveBins implements [History].
func (m *Memory) SaveBins(bins []Bin) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	for _, bin := range bins {
		tier, key := m.bins[bin.Step], binKey{bin.Loop, bin.Start.Unix()}
		before, _ := tier.Peek(key)
		tier.Add(key, MergePacked(before, bin.Measures))
	}
	return nil
}

// Expire implements [History]. A Memory forgets only to make room.
func (m *Memory) Expire(context.Context, time.Time) error { return nil }

// Event implements [History].
func (m *Memory) Event(_ context.Context, id string) (*instrument.Event, error) {
	e, _ := m.events.Peek(id)
	return e, nil
}

// Events implements [History].
func (m *Memory) Events(_ context.Context, filter Filter, after Cursor, limit int) ([]*instrument.Event, error) {
	events := first(slices.DeleteFunc(m.events.Values(), func(e *instrument.Event) bool {
		passed := after != Cursor{} && after.compare(CursorAt(e)) >= 0
		return passed || !filter.matches(e)
	}), newestFirst, limit)
	for i, e := range events {
		events[i] = brief(e)
	}
	return events, nil
}

// Problems implements [History].
func (m *Memory) Problems(_ context.Context, filter Filter, limit int) ([]*Problem, error) {
	var problems []*Problem
	for _, e := range m.events.Values() {
		if filter.matches(e) {
			problems = append(problems, ProblemOf(e))
		}
	}
	return Rank(problems, limit), nil
}

// Loop implements [History].
func (m *Memory) Loop(_ context.Context, id string) (*StoredLoop, error) {
	loop, _ := m.loops.Peek(id)
	return loop, nil
}

// Loops implements [History].
func (m *Memory) Loops(_ context.Context, filter Filter, limit int) ([]*StoredLoop, error) {
	loops := slices.DeleteFunc(m.loops.Values(), func(loop *StoredLoop) bool {
		overlaps := loop.FirstSeen.Before(filter.To) && !loop.Time.Before(filter.From)
		return !overlaps || !is(filter.Service, loop.Service)
	})
	return first(loops, func(a, b *StoredLoop) int { return b.Time.Compare(a.Time) }, limit), nil
}

// Bins implements [History].
func (m *Memory) Bins(_ context.Context, loop string, step time.Duration, from, to time.Time) (bins []Bin, _ error) {
	for _, key := range m.bins[step].Keys() {
		if start := time.Unix(key.start, 0); key.loop == loop && !start.Before(from) && start.Before(to) {
			packed, _ := m.bins[step].Peek(key)
			bins = append(bins, Bin{loop, step, start, packed})
		}
	}
	slices.SortFunc(bins, func(a, b Bin) int { return a.Start.Compare(b.Start) })
	return bins, nil
}

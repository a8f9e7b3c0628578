package api

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// tick is how often the source is read.
	tick = time.Second
	// noticeBuffer is how many notices may wait for the monitor.
	noticeBuffer = 8192
	// noticeBatch is the most notices that are saved in one go. A busy machine must manage
	// that within savePatience, or events are shown before they are safe.
	noticeBatch = 32
)

// monitor is the one reader of a source. Only its own goroutine adds or removes tracks.
type monitor struct {
	source  instrument.Source
	archive *archive
	scratch point

	started time.Time

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	tracks map[string]*track
	// booked is the time at which the last reading was booked.
	booked time.Time
	hub    hub
}

func startMonitor(source instrument.Source, archive *archive) *monitor {
	m := &monitor{
		source: source, archive: archive, scratch: point{}, tracks: map[string]*track{},
		started: time.Now(), booked: time.Now().Add(-tick / 2),
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	notices := source.Subscribe(noticeBuffer)
	m.read(time.Now())
	m.running.Go(func() { m.run(notices) })
	return m
}

func (m *monitor) run(notices *instrument.Subscription) {
	untilNext := func() time.Duration { return time.Until(time.Now().Truncate(tick).Add(tick)) }
	timer := time.NewTimer(untilNext())
	defer timer.Stop()
	for incoming := notices.C; ; {
		select {
		case notice, open := <-incoming:
			if open {
				m.take(notice, incoming)
			} else {
				incoming = nil
			}
		case <-timer.C:
			m.read(time.Now())
			timer.Reset(untilNext())
		case <-m.ctx.Done():
			notices.Close()
			for notice := range notices.C {
				m.take(notice, notices.C)
			}
			m.finish()
			return
		}
	}
}

// take handles a notice and those waiting behind it. Events are saved before anyone sees them.
func (m *monitor) take(notice instrument.Notice, waiting <-chan instrument.Notice) {
	batch := []instrument.Notice{notice}
	for len(waiting) > 0 && len(batch) < noticeBatch {
		batch = append(batch, <-waiting)
	}
	var events []*instrument.Event
	var ended []*instrument.Snapshot
	for _, n := range batch {
		if n.Event != nil {
			e := *n.Event
			e.Context = nil // or the history would keep a request's values alive
			events = append(events, &e)
		} else {
			ended = append(ended, n.Ended)
		}
	}
	m.archive.saveEvents(events)

	var snapshots []*instrument.Snapshot
	if slices.ContainsFunc(events, func(e *instrument.Event) bool { return m.tracks[e.Loop] == nil }) {
		snapshots = m.source.Loops() // a loop may stall in its first second
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var change saving
	if added := m.adopt(append(snapshots, ended...), &change); len(added) > 0 {
		m.hub.send("tick", func() any { return Tick{Time: time.Now(), Added: rows(added)} })
	}
	for _, e := range events {
		news := News{Time: time.Now(), Event: Brief(e)}
		if t := m.tracks[e.Loop]; t != nil {
			t.report(e)
			news.Loop = new(t.pulse())
		}
		m.hub.send("event", func() any { return news })
	}
	for _, last := range ended {
		t := m.tracks[last.Loop]
		change.add(t, m.booked, true, false)
		if last.Time.After(t.last.Time) {
			t.advance(last, last.Time, m.scratch)
		}
		change.add(t, last.Time, true, true)
	}
	m.save(change)
}

// saving collects what is to be handed to the history.
type saving struct {
	loops []instrument.Summary
	bins  []Bin
	// older holds the new tracks of processes that are older than the monitor.
	older []*track
}

func (s *saving) add(t *track, at time.Time, allTiers, summary bool) {
	s.bins = append(s.bins, t.flush(at, allTiers)...)
	if summary {
		s.loops = append(s.loops, t.last.Summary())
	}
}

// adopt starts tracking the loops that are new, and returns them.
func (m *monitor) adopt(snapshots []*instrument.Snapshot, change *saving) (added []*track) {
	for _, s := range snapshots {
		if m.tracks[s.Loop] == nil {
			t := newTrack(s, m.booked)
			m.tracks[s.Loop], added = t, append(added, t)
			change.loops = append(change.loops, s.Summary())
			if s.LastStall == nil && s.ProcessStart.Before(m.started) {
				change.older = append(change.older, t)
			}
		}
	}
	return added
}

// save hands a change to the history, and looks there for the last stall of each loop that an
// earlier server may have watched.
func (m *monitor) save(change saving) {
	m.archive.saveSeries(change.loops, change.bins)
	if len(change.older) == 0 {
		return
	}
	m.running.Go(func() {
		for _, t := range change.older {
			filter := Filter{From: time.Unix(0, 0), To: m.started, Loop: t.id, Type: string(instrument.Stall)}
			stalls, _ := m.archive.history.Events(m.ctx, filter, Cursor{}, 1) // the table does without
			m.mu.Lock()
			if len(stalls) > 0 && t.lastStall == nil {
				t.lastStall, t.amended = stalls[0], true
			}
			m.mu.Unlock()
		}
	})
}

// read takes one reading of every loop. Readings are due on the second, and each is booked in
// the middle of the second that it ends, so that jitter never moves it to another bin.
func (m *monitor) read(now time.Time) {
	snapshots, at := m.source.Loops(), now.Add(-tick/2)
	crossed := func(tier int) bool { return !at.Truncate(Tiers[tier].Step).Equal(m.booked.Truncate(Tiers[tier].Step)) }
	flush, allTiers, summaries := crossed(0), crossed(1), crossed(2)
	if flush {
		m.prolong(snapshots)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	var change saving
	gone := make(map[string]*track, len(m.tracks))
	for id, t := range m.tracks {
		if gone[id] = t; flush {
			change.add(t, m.booked, allTiers, summaries)
		}
	}
	m.booked = at
	var advanced, amended []*track
	var removed, over []string
	for _, s := range snapshots {
		t := gone[s.Loop]
		if t == nil {
			continue
		}
		if s.Identity != t.last.Identity || s.Quiet != t.last.Quiet || s.SharedPoller != t.last.SharedPoller {
			t.amended, change.loops = true, append(change.loops, s.Summary())
		}
		if t.amended {
			t.amended, amended = false, append(amended, t)
		} else {
			advanced = append(advanced, t)
		}
		t.advance(s, at, m.scratch)
		over, t.over = append(over, t.over...), nil
		delete(gone, s.Loop)
	}
	added := m.adopt(snapshots, &change)
	for id, t := range gone {
		change.add(t, at, true, true)
		removed, over = append(removed, id), slices.AppendSeq(append(over, t.over...), maps.Keys(t.ongoing))
		delete(m.tracks, id)
	}
	m.hub.send("tick", func() any { return Tick{now, rows(append(added, amended...)), beatsOf(advanced), removed, over} })
	m.save(change)
}

// prolong saves the length that each event under way has reached. A source may report only when
// it learns more, and a hang of an hour must not stand in the history as its first second.
func (m *monitor) prolong(snapshots []*instrument.Snapshot) {
	var events []*instrument.Event
	for _, s := range snapshots {
		t := m.tracks[s.Loop]
		if t == nil {
			continue
		}
		for _, e := range t.ongoing {
			if length := reached(e, s); length > e.Duration() {
				longer := *e
				longer.DurationMS = instrument.Ms(length)
				longer.Seal(s.Time)
				events = append(events, &longer)
			}
		}
	}
	m.archive.saveEvents(events)
}

// reached returns how long e has gone on by the snapshot, or zero if that does not show it.
func reached(e *instrument.Event, s *instrument.Snapshot) time.Duration {
	switch {
	case s.Liveness == instrument.LiveStalled && s.LastStall != nil && s.LastStall.ID == e.ID:
		return s.Open
	case s.Liveness == instrument.LiveSpinning && e.Type == instrument.Spin,
		s.Pool != nil && s.Pool.Queued > 0 && e.Type == instrument.PoolStarved:
		return s.Time.Sub(e.Start)
	}
	return 0
}

func (m *monitor) finish() {
	m.prolong(m.source.Loops())
	m.mu.Lock()
	defer m.mu.Unlock()
	var change saving
	for _, t := range m.tracks {
		change.add(t, m.booked, true, true)
	}
	m.save(change)
	m.hub.close()
}

func (m *monitor) close() {
	m.stop()
	m.running.Wait()
}

// list returns every watched loop, worst first.
func (m *monitor) list() []listed {
	m.mu.Lock()
	loops := make([]listed, 0, len(m.tracks))
	for _, t := range m.tracks {
		loops = append(loops, listed{t.last, t.pulse()})
	}
	m.mu.Unlock()
	slices.SortFunc(loops, worstLoopFirst)
	return loops
}

// find returns one watched loop.
func (m *monitor) find(id string) (listed, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.tracks[id]; t != nil {
		return listed{t.last, t.pulse()}, true
	}
	return listed{}, false
}

// recent returns a loop's bins of one second, and what is unsaved in the history's first tier
// and in its others.
func (m *monitor) recent(id string) (seconds []Bin, unsaved [2]Bin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.tracks[id]; t != nil {
		seconds = t.seconds.bins(id)
		for i, p := range t.unsaved {
			unsaved[i] = p.bin(id, tick, m.booked)
		}
	}
	return seconds, unsaved
}

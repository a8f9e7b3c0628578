// Package timeline keeps what the loops of an [instrument.Source] are doing and have done: the live
// table, each loop's series, and its events.
//
// One goroutine reads the source once a second, whatever the number of readers, and passes events
// on as they come. What it learns goes to a [History].
package timeline

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// readEvery is how often the source is read.
	readEvery = time.Second
	// noticeBuffer is how many notices may wait to be taken.
	noticeBuffer = 8192
	// noticeBatch is the most notices that are saved in one go. A busy machine must manage
	// that within savePatience, or events are shown before they are safe.
	noticeBatch = 32
)

// Config says where a timeline's findings go.
type Config struct {
	// History is not closed by the timeline.
	History History
	// OnHistoryProblem, if set, is called with each new failure of History, and with nil once it has
	// none. It must not block.
	OnHistoryProblem func(error)
	// OnChange is called with a maker of each [Tick] and [News], under the name "tick" or "event".
	// The timeline is locked meanwhile, and only then may message be called.
	OnChange func(name string, message func() any)
}

// Timeline is the one reader of a source. Its methods are safe for concurrent use.
type Timeline struct {
	*archive
	// Started is when the source was first read.
	Started time.Time

	source   instrument.Source
	onChange func(name string, message func() any)
	scratch  measures

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once

	mu sync.Mutex
	// loops is changed by the goroutine of run alone, which may therefore read it unlocked.
	loops map[string]*watched
	// booked is the time at which the last reading was booked.
	booked time.Time
}

// Start reads source once, and goes on following it until [Timeline.Close].
func Start(source instrument.Source, config Config) *Timeline {
	t := &Timeline{
		archive: newArchive(config.History, config.OnHistoryProblem), source: source, onChange: config.OnChange,
		scratch: measures{}, loops: map[string]*watched{}, Started: time.Now(), booked: time.Now().Add(-readEvery / 2),
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.workers.Go(func() { t.expire(t.ctx) })
	notices := source.Subscribe(noticeBuffer)
	t.read(time.Now())
	t.workers.Go(func() { t.run(notices) })
	return t
}

// Close stops following the source, and returns once the history has everything. It may be called again.
func (t *Timeline) Close() {
	t.closing.Do(func() {
		t.cancel()
		t.workers.Wait()
		t.close()
	})
}

func (t *Timeline) run(notices *instrument.Subscription) {
	untilNext := func() time.Duration { return time.Until(time.Now().Truncate(readEvery).Add(readEvery)) }
	timer := time.NewTimer(untilNext())
	defer timer.Stop()
	for incoming := notices.C; ; {
		select {
		case notice, open := <-incoming:
			if open {
				t.take(notice, incoming)
			} else {
				incoming = nil
			}
		case <-timer.C:
			t.read(time.Now())
			timer.Reset(untilNext())
		case <-t.ctx.Done():
			notices.Close()
			for notice := range notices.C {
				t.take(notice, notices.C)
			}
			t.finish()
			return
		}
	}
}

// take handles a notice and those waiting behind it. Events are saved before anyone sees them.
func (t *Timeline) take(notice instrument.Notice, waiting <-chan instrument.Notice) {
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
	t.saveEvents(events)

	var snapshots []*instrument.Snapshot
	if slices.ContainsFunc(events, func(e *instrument.Event) bool { return t.loops[e.Loop] == nil }) {
		snapshots = t.source.Loops() // a loop may stall in its first second
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	added := t.adopt(append(snapshots, ended...))
	if len(added) > 0 {
		t.onChange("tick", func() any { return Tick{Time: time.Now(), Added: rows(added)} })
	}
	for _, e := range events {
		news := News{Time: time.Now(), Event: brief(e)}
		if w := t.loops[e.Loop]; w != nil {
			w.report(e)
			news.Loop = new(w.pulse())
		}
		t.onChange("event", func() any { return news })
	}
	for _, last := range ended {
		w := t.loops[last.Loop]
		t.saveBins(w.flush(t.booked, true))
		if last.Time.After(w.last.Time) {
			w.advance(last, last.Time, t.scratch)
		}
		t.saveAll(w, last.Time)
	}
}

// saveAll hands the history a loop's summary and all its unsaved measures, as of the time at.
func (t *Timeline) saveAll(w *watched, at time.Time) {
	t.saveLoop(w.last)
	t.saveBins(w.flush(at, true))
}

// adopt starts watching the loops that are new, and returns them.
func (t *Timeline) adopt(snapshots []*instrument.Snapshot) (added []*watched) {
	older := map[string]*watched{} // which an earlier timeline may have watched
	for _, s := range snapshots {
		if t.loops[s.Loop] == nil {
			w := watch(s, t.booked)
			t.loops[s.Loop], added = w, append(added, w)
			t.saveLoop(s)
			if s.LastStall == nil && s.ProcessStart.Before(t.Started) {
				older[s.Loop] = w
			}
		}
	}
	if len(older) > 0 {
		t.workers.Go(func() { t.recallStalls(older) })
	}
	return added
}

// recallStalls looks in the history for the last stall of each loop.
func (t *Timeline) recallStalls(loops map[string]*watched) {
	for id, w := range loops {
		filter := Filter{From: time.Unix(0, 0), To: t.Started, Loop: id, Type: string(instrument.Stall)}
		stalls, _ := t.history.Events(t.ctx, filter, Cursor{}, 1) // the table does without
		t.mu.Lock()
		if len(stalls) > 0 && w.lastStall == nil {
			w.lastStall, w.amended = stalls[0], true
		}
		t.mu.Unlock()
	}
}

// read takes one reading of every loop. Readings are due on the second, and each is booked in
// the middle of the second that it ends, so that jitter never moves it to another bin.
func (t *Timeline) read(now time.Time) {
	snapshots, at := t.source.Loops(), now.Add(-readEvery/2)
	crossed := func(tier int) bool { return !at.Truncate(Tiers[tier].Step).Equal(t.booked.Truncate(Tiers[tier].Step)) }
	flush, allTiers, summaries := crossed(0), crossed(1), crossed(2)
	if flush {
		t.prolong(snapshots)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	gone := maps.Clone(t.loops) // until a snapshot shows otherwise
	if flush {
		for _, w := range t.loops {
			t.saveBins(w.flush(t.booked, allTiers))
			if summaries {
				t.saveLoop(w.last)
			}
		}
	}
	t.booked = at
	var advanced, amended []*watched
	var removed, over []string
	for _, s := range snapshots {
		w := gone[s.Loop]
		if w == nil {
			continue
		}
		if s.Identity != w.last.Identity || s.Quiet != w.last.Quiet || s.SharedPoller != w.last.SharedPoller {
			w.amended = true
			t.saveLoop(s)
		}
		if w.amended {
			w.amended, amended = false, append(amended, w)
		} else {
			advanced = append(advanced, w)
		}
		w.advance(s, at, t.scratch)
		over, w.over = append(over, w.over...), nil
		delete(gone, s.Loop)
	}
	added := t.adopt(snapshots)
	for id, w := range gone {
		t.saveAll(w, at)
		removed, over = append(removed, id), slices.AppendSeq(append(over, w.over...), maps.Keys(w.ongoing))
		delete(t.loops, id)
	}
	t.onChange("tick", func() any { return Tick{now, rows(append(added, amended...)), beatsOf(advanced), removed, over} })
}

// prolong saves the length that each event under way has reached. A source may report only when
// it learns more, and a hang of an hour must not stand in the history as its first second.
func (t *Timeline) prolong(snapshots []*instrument.Snapshot) {
	var events []*instrument.Event
	for _, s := range snapshots {
		w := t.loops[s.Loop]
		if w == nil {
			continue
		}
		for _, e := range w.ongoing {
			if length := reached(e, s); length > e.Duration() {
				longer := *e
				longer.DurationMS = instrument.Ms(length)
				longer.Seal(s.Time)
				events = append(events, &longer)
			}
		}
	}
	t.saveEvents(events)
}

// reached returns how long e has gone on by the snapshot, or zero if that does not show it.
func reached(e *instrument.Event, s *instrument.Snapshot) time.Duration {
	switch {
	case !e.Type.Kind().Lasts(s):
		return 0
	case e.Type != instrument.Stall:
		return s.Time.Sub(e.Start)
	case s.LastStall != nil && s.LastStall.ID == e.ID: // a snapshot measures its own stall, which may be a later one
		return s.Open
	}
	return 0
}

// finish hands the history all that it lacks.
func (t *Timeline) finish() {
	t.prolong(t.source.Loops())
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.loops {
		t.saveAll(w, t.booked)
	}
}

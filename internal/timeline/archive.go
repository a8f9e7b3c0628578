package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// savePatience is how long an event is held back for the history to store it.
	savePatience = time.Second
	// seriesQueue is how many bins and summaries may wait for a slow history.
	seriesQueue = 30_000
)

var errHanging = errors.New("the disk is not answering; events wait in memory until it does")

// archive stands between a timeline and a History, so that a history that is slow, full or
// damaged holds up nothing live. Events that it refuses wait in memory, are served from there,
// and are offered again.
type archive struct {
	history History
	backlog *Memory
	notify  func(error)

	// saving holds a token while events are being saved.
	saving chan struct{}
	// series holds a token while loops or bins are waiting.
	series  chan struct{}
	writing sync.WaitGroup

	lostEvents, lostSeries atomic.Uint64

	mu sync.Mutex
	// failures holds the last result of each kind of call, if it was an error.
	failures [callKinds]error
	loops    []instrument.Summary
	bins     []Bin
}

const (
	savingEvents = iota
	savingSeries
	expiring
	reading
	callKinds
)

func newArchive(history History, notify func(error)) *archive {
	a := &archive{
		history: history, backlog: NewMemory(), notify: notify,
		saving: make(chan struct{}, 1), series: make(chan struct{}, 1),
	}
	a.writing.Go(func() {
		for range a.series {
			a.writeSeries()
		}
	})
	return a
}

// expire has the history delete what is too old, now and then once a minute until ctx is done.
func (a *archive) expire(ctx context.Context) {
	for ticks := time.Tick(time.Minute); ; {
		err := a.history.Expire(ctx, time.Now())
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			err = fmt.Errorf("delete old history: %w", err)
		}
		a.note(expiring, err)
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// saveEvents returns once the events are stored, or the history has failed or tried its
// patience. It also offers the backlog again.
func (a *archive) saveEvents(events []*instrument.Event) {
	select {
	case a.saving <- struct{}{}:
	default: // an earlier call still hangs
		a.lostEvents.Add(a.backlog.keep(events))
		return
	}
	batch := append(a.backlog.events.Values(), events...)
	if len(batch) == 0 {
		<-a.saving
		return
	}
	saved := make(chan error, 1)
	go func() {
		err := a.history.SaveEvents(batch)
		a.note(savingEvents, err)
		if err == nil {
			a.backlog.forget(batch)
		}
		<-a.saving
		saved <- err
	}()
	select {
	case err := <-saved:
		if err == nil {
			return
		}
	case <-time.After(savePatience):
		a.note(savingEvents, errHanging)
	}
	a.lostEvents.Add(a.backlog.keep(events))
}

func (a *archive) saveLoop(s *instrument.Snapshot) {
	a.saveSeries([]instrument.Summary{s.Summary()}, nil)
}

func (a *archive) saveBins(bins []Bin) { a.saveSeries(nil, bins) }

// saveSeries stores loops and bins in the background.
func (a *archive) saveSeries(loops []instrument.Summary, bins []Bin) {
	if len(loops)+len(bins) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.loops)+len(a.bins) >= seriesQueue {
		a.lostSeries.Add(uint64(len(loops) + len(bins)))
		return
	}
	a.loops, a.bins = append(a.loops, loops...), append(a.bins, bins...)
	select {
	case a.series <- struct{}{}:
	default:
	}
}

// writeSeries hands the history all the loops and bins that are waiting.
func (a *archive) writeSeries() {
	a.mu.Lock()
	loops, bins := a.loops, a.bins
	a.loops, a.bins = nil, nil
	a.mu.Unlock()
	if len(loops)+len(bins) == 0 {
		return
	}
	err := a.history.SaveLoops(loops)
	if err == nil {
		err = a.history.SaveBins(bins)
	}
	a.note(savingSeries, err)
	if err != nil {
		a.lostSeries.Add(uint64(len(loops) + len(bins)))
	}
}

// note records the result of a call to the history.
func (a *archive) note(kind int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	changed := (a.failures[kind] == nil) != (err == nil)
	a.failures[kind] = err
	worthTelling := err != nil || cmp.Or(a.failures[:]...) == nil
	if changed && worthTelling && a.notify != nil {
		a.notify(err)
	}
}

// Unsaved counts the events, and the bins and summaries, that the history never got.
func (a *archive) Unsaved() (events, series uint64) { return a.lostEvents.Load(), a.lostSeries.Load() }

// HistoryProblem returns what is wrong with the history, if anything.
func (a *archive) HistoryProblem() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.failures[:]...)
}

// noteRead notes the result of a read, unless its caller gave up, and returns it.
func (a *archive) noteRead(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		a.note(reading, err)
	}
	return err
}

// Event returns an event whole, or nil if there is none with that ID.
func (a *archive) Event(ctx context.Context, id string) (*instrument.Event, error) {
	if e, _ := a.backlog.Event(ctx, id); e != nil {
		return e, nil
	}
	e, err := a.history.Event(ctx, id)
	return e, a.noteRead(ctx, err)
}

// Events is [History.Events]. If the history fails, it returns the backlog's with the error.
func (a *archive) Events(ctx context.Context, filter Filter, after Cursor, limit int) ([]*instrument.Event, error) {
	events, _ := a.backlog.Events(ctx, filter, after, limit)
	stored, err := a.history.Events(ctx, filter, after, limit)
	waiting := events
	for _, e := range stored {
		if !slices.ContainsFunc(waiting, func(newer *instrument.Event) bool { return newer.ID == e.ID }) {
			events = append(events, e)
		}
	}
	return first(events, newestFirst, limit), a.noteRead(ctx, err)
}

// Problems is [History.Problems]. If the history fails, it returns the backlog's with the error.
func (a *archive) Problems(ctx context.Context, filter Filter, limit int) ([]*Problem, error) {
	waiting, _ := a.backlog.Problems(ctx, filter, limit)
	stored, err := a.history.Problems(ctx, filter, limit)
	for _, e := range a.backlog.events.Values() { // one may replace a report that was saved in time
		if old, _ := a.history.Event(ctx, e.ID); old != nil && filter.matches(old) {
			counted := ProblemOf(old)
			if i := slices.IndexFunc(stored, func(p *Problem) bool { return p.Fingerprint == old.Fingerprint }); i >= 0 {
				stored[i].Count, stored[i].TotalMS = stored[i].Count-counted.Count, stored[i].TotalMS-counted.TotalMS
			}
		}
	}
	stored = slices.DeleteFunc(stored, func(p *Problem) bool { return p.Count == 0 })
	return Rank(append(stored, waiting...), limit), a.noteRead(ctx, err)
}

// close saves all that waits. It may be called only once.
func (a *archive) close() {
	close(a.series)
	a.writing.Wait()
	a.saving <- struct{}{} // waits for a call under way
	<-a.saving
	a.saveEvents(nil)
}

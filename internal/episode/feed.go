package episode

import (
	"cmp"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/budget"
)

const (
	// A loop may open loopBurst events at once, and one more for each loopRefill. It is calm while
	// it has used fewer than calmBurst, and has had none folded lately.
	loopBurst, calmBurst = 20, 3
	loopRefill           = 5 * time.Second

	// Each quota allows 16 KB a second, after a burst of a megabyte. It may be overdrawn by brief
	// reports that must be sent, but the overdraft is remembered only up to a point.
	perByte              = time.Second / 16_000
	burst, mostOverdrawn = 1_000_000 * perByte, 100_000 * perByte

	// An event that is longEvent long is not held to its loop's allowance, and one that is
	// neverFolded long not to any.
	longEvent, neverFolded = time.Second, 10 * time.Second
)

// quota bounds the bytes of one class of reports, from all loops together.
type quota struct{ budget.Budget }

func (q *quota) hasRoom() bool { return q != nil && q.Owed() < burst }

// Feed sends reports to subscribers, and bounds them for each loop and for all together. What
// would exceed a bound is folded, so every fault is still counted. The zero value is ready, and
// safe for concurrent use. No method blocks.
type Feed struct {
	out instrument.Feed
	// With a quota for each class, a storm leaves room for calm loops, long events and its own folds.
	ofCalm, ofLong, ofStorms, ofFolds quota

	mu    sync.Mutex
	loops map[string]*loop
	// open holds the events that were sent as ongoing, whose ends must therefore be sent too, each
	// with its quota.
	open    map[string]*quota
	flusher *time.Timer
	trimmed uint64
}

// loop is one loop's allowance, and its folds by fingerprint.
type loop struct {
	events budget.Budget
	folds  map[string]*fold
	folded time.Time
	// withheld has the latest report of each event that goes on and has not been sent.
	withheld map[string]instrument.Event
}

func (l *loop) hasAllowance() bool { return l.events.Owed() <= (loopBurst-1)*loopRefill }

// quotaFor returns the quota under which a new event is sent by itself, or nil if it is not to be.
func (f *Feed) quotaFor(l *loop, e *instrument.Event) *quota {
	calm := l.events.Owed() < calmBurst*loopRefill && time.Since(l.folded) > 2*flushEvery
	switch {
	case calm && f.ofCalm.hasRoom():
		return &f.ofCalm
	case e.Duration() >= longEvent:
		return &f.ofLong
	case l.hasAllowance():
		return &f.ofStorms
	}
	return nil
}

// Subscribe starts a subscription that holds up to buffer notices.
func (f *Feed) Subscribe(buffer int) *instrument.Subscription { return f.out.Subscribe(buffer) }

// Drops counts the notices that did not fit their subscriptions, and the events whose stacks
// were left out to bound a storm.
func (f *Feed) Drops() map[string]uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return map[string]uint64{"notices": f.out.Dropped(), "storm_stacks": f.trimmed}
}

// Publish sends a report or folds it, and returns it sealed.
func (f *Feed) Publish(e instrument.Event) *instrument.Event {
	e.Advice = cmp.Or(e.Advice, e.GeneralAdvice())
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loops == nil {
		f.loops, f.open = map[string]*loop{}, map[string]*quota{}
	}
	l := f.loops[e.Loop]
	if l == nil {
		l = &loop{folds: map[string]*fold{}, withheld: map[string]instrument.Event{}}
		f.loops[e.Loop] = l
	}

	delete(l.withheld, e.ID)
	q, open := f.open[e.ID]
	if !open {
		q = f.quotaFor(l, &e)
	}
	if due := e.Duration() >= neverFolded || open && e.State == instrument.Ended; !due && !q.hasRoom() {
		e.Seal(time.Now())
		if e.State == instrument.Ended {
			f.fold(l, e)
		} else {
			l.withheld[e.ID] = e
		}
		return &e
	}

	if !open && l.hasAllowance() {
		l.events.Spend(loopRefill)
	}
	if e.State == instrument.Ongoing {
		f.open[e.ID] = q
	} else {
		delete(f.open, e.ID)
	}
	return f.send(e, q)
}

// send sends e: whole if its quota has room, and otherwise in brief.
func (f *Feed) send(e instrument.Event, q *quota) *instrument.Event {
	if !q.hasRoom() {
		f.trim(&e, true)
	}
	q.Spend(min(time.Duration(size(&e))*perByte, burst+mostOverdrawn-q.Owed()))
	return f.out.Publish(e)
}

// End sends a loop's folds and what it has open, and then its last snapshot.
func (f *Feed) End(last *instrument.Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.loops[last.Loop]; l != nil {
		f.flush(always, l)
		for _, e := range l.withheld {
			f.send(e, &f.ofFolds)
		}
		delete(f.loops, last.Loop)
	}
	f.out.End(last)
}

// Close sends all folds and ends all subscriptions.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flush(always, f.allLoops()...)
	if f.flusher != nil {
		f.flusher.Stop()
	}
	f.out.Close()
}

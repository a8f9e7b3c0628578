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

	// All loops together may report 16 KB a second, and run into debt by some megabytes: the
	// deeper the debt, the more a report must matter. A storm thus leaves room for other loops.
	perByte      = time.Second / 16_000
	megabyte     = 1_000_000 * perByte
	stormingDebt = 2 * megabyte
	foldDebt     = 3 * megabyte
	longDebt     = 7 * megabyte / 2
	calmDebt     = 4 * megabyte
	// mostDebt bounds how long a storm is felt after it has ended.
	mostDebt = 5 * megabyte

	// An event that is longEvent long is not held to its loop's allowance, and one that is
	// neverFolded long not to any.
	longEvent, neverFolded = time.Second, 10 * time.Second
)

// Feed sends reports to subscribers, and bounds them for each loop and for all together. What
// would exceed a bound is folded, so every fault is still counted. The zero value is ready, and
// safe for concurrent use. No method blocks.
type Feed struct {
	out    instrument.Feed
	output budget.Budget

	mu    sync.Mutex
	loops map[string]*loop
	// open holds the events that were sent as ongoing, whose ends must therefore be sent too, each
	// with the debt below which its reports are sent whole.
	open    map[string]time.Duration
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

// limit returns the debt below which a new event of the loop is sent by itself.
func (l *loop) limit(e *instrument.Event) time.Duration {
	switch {
	case l.events.Owed() < calmBurst*loopRefill && time.Since(l.folded) > 2*flushEvery:
		return calmDebt
	case e.Duration() >= longEvent:
		return longDebt
	case l.hasAllowance():
		return stormingDebt
	}
	return 0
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
		f.loops, f.open = map[string]*loop{}, map[string]time.Duration{}
	}
	l := f.loops[e.Loop]
	if l == nil {
		l = &loop{folds: map[string]*fold{}, withheld: map[string]instrument.Event{}}
		f.loops[e.Loop] = l
	}

	delete(l.withheld, e.ID)
	limit, open := f.open[e.ID]
	if !open {
		limit = l.limit(&e)
	}
	if due := e.Duration() >= neverFolded || open && e.State == instrument.Ended; !due && f.output.Owed() >= limit {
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
	limit = max(limit, longDebt) // what has been let through is worth telling whole
	if e.State == instrument.Ongoing {
		f.open[e.ID] = limit
	} else {
		delete(f.open, e.ID)
	}
	return f.send(e, limit)
}

// send sends e: whole if less than a given debt is owed, and otherwise in brief.
func (f *Feed) send(e instrument.Event, wholeBelow time.Duration) *instrument.Event {
	owed := f.output.Owed()
	if owed >= wholeBelow {
		f.trim(&e, true)
	}
	f.output.Spend(min(time.Duration(size(&e))*perByte, mostDebt-owed))
	return f.out.Publish(e)
}

// End sends a loop's folds and what it has open, and then its last snapshot.
func (f *Feed) End(last *instrument.Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.loops[last.Loop]; l != nil {
		f.flush(always, l)
		for _, e := range l.withheld {
			f.send(e, foldDebt)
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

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
	calmDebt     = 4 * megabyte
	// mostDebt bounds how long a storm is felt after it has ended.
	mostDebt = 5 * megabyte

	// An event that is long counts as a calm loop's, and a hang is never folded.
	long, hang = time.Second, 10 * time.Second
)

// Feed sends reports to subscribers, and bounds them for each loop and for all together. What
// would exceed a bound is folded, so every fault is still counted. The zero value is ready, and
// safe for concurrent use. No method blocks.
type Feed struct {
	out    instrument.Feed
	output budget.Budget

	mu    sync.Mutex
	loops map[string]*loop
	// open holds the events that were sent as ongoing, whose ends must therefore be sent too.
	open    map[string]bool
	flusher *time.Timer
	trimmed uint64
}

// loop is one loop's allowance, and its folds by fingerprint.
type loop struct {
	events budget.Budget
	folds  map[string]*fold
	folded time.Time
}

func (l *loop) calm() bool {
	return l.events.Owed() < calmBurst*loopRefill && time.Since(l.folded) > 2*flushEvery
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
		f.loops, f.open = map[string]*loop{}, map[string]bool{}
	}
	l := f.loops[e.Loop]
	if l == nil {
		l = &loop{folds: map[string]*fold{}}
		f.loops[e.Loop] = l
	}

	if !f.admits(l, &e) {
		e.Seal(time.Now())
		if e.State == instrument.Ended {
			f.fold(l, e)
		}
		return &e
	}
	if !f.open[e.ID] && e.Duration() < long {
		l.events.Spend(loopRefill)
	}
	if e.State == instrument.Ongoing {
		f.open[e.ID] = true
	} else {
		delete(f.open, e.ID)
	}
	return f.send(e, calmDebt)
}

// admits reports whether e is to be sent now, by itself.
func (f *Feed) admits(l *loop, e *instrument.Event) bool {
	switch {
	case e.Duration() >= hang, f.open[e.ID] && e.State == instrument.Ended:
		return true
	case e.Duration() >= long, f.open[e.ID], l.calm():
		return f.output.Owed() < calmDebt
	default:
		return f.output.Owed() < stormingDebt && l.events.Owed() <= (loopBurst-1)*loopRefill
	}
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

// End sends a loop's folds, and then its last snapshot.
func (f *Feed) End(last *instrument.Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.loops[last.Loop]; l != nil {
		f.flush(always, l)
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

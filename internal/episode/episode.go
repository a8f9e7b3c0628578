// Package episode follows a fault from when it is noticed until it ends, for every kind of fault
// and both sources.
//
// A detector tells an [Episode] what it sees, as often as it likes. The episode gives the fault its
// id, and reports only news. A [Feed] sends the reports on, and folds them when they are too many.
package episode

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// NewsGap is the least time between two reports that differ only in their diagnosis.
	NewsGap = 50 * time.Millisecond
	// A fault is reported again each time that its length has doubled, within these bounds.
	leastReminderGap, mostReminderGap = time.Second, time.Minute
)

// Episode follows one fault at a time: once that has ended, the next observation opens another.
// It is not safe for concurrent use.
type Episode struct {
	// Publish takes each report.
	Publish func(instrument.Event)

	// seen is the fault as last observed, and told as last reported. Both are nil between faults.
	seen, told *instrument.Event
}

// Open returns the fault under way as it was last observed, or nil if there is none.
func (p *Episode) Open() *instrument.Event { return p.seen }

// Observe says that the fault goes on as e describes it, and reports it if that is news.
// The episode sets ID and State, and keeps the first Start.
func (p *Episode) Observe(e instrument.Event) {
	p.note(e)
	if p.told == nil || isNews(p.told, p.seen) {
		p.Flush()
	}
}

// Report is Observe, but reports the fault whether or not there is news.
func (p *Episode) Report(e instrument.Event) {
	p.note(e)
	p.Flush()
}

// Conclude ends the fault as e describes it. It need not have been observed before.
func (p *Episode) Conclude(e instrument.Event) {
	p.note(e)
	p.End()
}

// End ends the fault under way, if there is one, as it was last observed.
func (p *Episode) End() {
	if p.seen != nil {
		last := *p.seen
		last.State, p.seen, p.told = instrument.Ended, nil, nil
		p.Publish(last)
	}
}

// Flush reports the fault under way, if there is one, as it was last observed. Call it when
// the watching stops, so that the fault is told with the length that it has reached.
func (p *Episode) Flush() {
	if p.seen != nil {
		p.told = p.seen
		p.Publish(*p.told)
	}
}

func (p *Episode) note(e instrument.Event) {
	if p.seen == nil {
		e.ID = instrument.NewID()
	} else {
		e.ID, e.Start = p.seen.ID, p.seen.Start
	}
	e.State, p.seen = instrument.Ongoing, &e
}

// diagnosis is the part of an event whose change is worth a report.
type diagnosis struct {
	cause                                  instrument.Cause
	phase                                  instrument.Phase
	heldBy                                 instrument.JobKind
	target, doing, culprit, callback, work string
	overload, many, lookupsCapped          bool
}

func diagnose(e *instrument.Event) diagnosis {
	d := diagnosis{
		cause: e.Cause, phase: e.Phase, heldBy: e.HeldBy, target: e.Target, callback: e.Callback, work: e.Work,
		doing: e.Doing, overload: e.Overload, many: e.ManyCallbacks, lookupsCapped: e.LookupsCapped,
	}
	if frame := e.Culprit(); frame != nil {
		d.culprit = frame.Function
	}
	return d
}

// explained reports whether an event says more than that there is a fault.
func explained(e *instrument.Event) bool { return len(e.Stack) > 0 || e.HeldBy != "" }

// isNews lets a first explanation through at once. Other reports wait until the fault is twice as
// long, so their number grows with the logarithm of its length, and then by one a minute.
func isNews(told, seen *instrument.Event) bool {
	if explained(seen) && !explained(told) {
		return true
	}
	leastGap := leastReminderGap
	if diagnose(seen) != diagnose(told) {
		leastGap = NewsGap
	}
	return seen.Duration()-told.Duration() >= min(max(told.Duration(), leastGap), mostReminderGap)
}

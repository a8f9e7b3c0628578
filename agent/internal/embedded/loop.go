package embedded

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

// reportGrace is how long a loop with the agent's threshold gets to report a stall itself.
const reportGrace = 50 * time.Millisecond

// loop follows one embedded loop. It relays the loop's own reports, and raises the stalls that
// those cannot cover: of a process that is frozen, or under a threshold shorter than the loop's.
// All its methods need its process's lock.
type loop struct {
	watcher *Watcher
	view    *record.View
	id      instrument.Identity

	judge    instrument.Judge
	reading  instrument.Reading
	liveness instrument.Liveness
	// frozenSince is zero unless the process is frozen, and seenRunning says that it has been seen not to be.
	frozenSince time.Time
	seenRunning bool

	// short is the loop's last report of a stall that was not yet one by the agent's threshold.
	short  instrument.Event
	faults map[instrument.EventType]*fault
	stalls episode.Tally
}

// fault follows a loop's events of one type. One is open at a time, which bounds what a loop can claim.
type fault struct {
	episode.Episode
	// theirID is the loop's own id for the open event. It is empty if the agent raised that.
	theirID string
	// lastEnd is when the last event ended.
	lastEnd time.Time
}

func (f *fault) raisedByAgent() bool { return f.Open() != nil && f.theirID == "" }

func newLoop(w *Watcher, view *record.View, id instrument.Identity) *loop {
	l := &loop{
		watcher: w, view: view, id: id, judge: instrument.Judge{Threshold: w.Threshold}, liveness: instrument.LiveRunning,
		faults: map[instrument.EventType]*fault{},
	}
	l.id.Loop, l.id.Thread = instrument.NewID(), view.About.Thread
	for _, kind := range instrument.Kinds {
		l.faults[kind.Type] = &fault{Episode: episode.Episode{Publish: l.publish}}
	}
	return l
}

func (l *loop) identity() instrument.Identity {
	id := l.id
	if l.view.About.PID == id.PID { // so its thread's id means the same here
		id.TID = int(l.view.Counters.TID)
	}
	return id
}

// observe reads the loop, and reports whether it has turned.
func (l *loop) observe(allowance *int, frozen bool) bool {
	last := l.reading
	l.reading = l.view.Reading(l.view.Now(), time.Now())
	switch {
	case !frozen:
		l.frozenSince, l.seenRunning = time.Time{}, true
	case l.frozenSince.IsZero():
		l.frozenSince = l.reading.Time
	}

	events, lost := l.view.Reports(allowance)
	l.watcher.Lost.Add(lost)
	for i, e := range events {
		if !slices.ContainsFunc(events[i+1:], func(later instrument.Event) bool { return later.ID == e.ID }) {
			l.relay(e)
		}
	}
	held := l.held(l.reading)
	l.raise(held.Open)
	l.liveness = l.judge.Observe(held)
	return l.reading.Iterations != last.Iterations && !last.Time.IsZero()
}

// held returns a reading whose open stretch includes the time for which the process has been frozen.
func (l *loop) held(reading instrument.Reading) instrument.Reading {
	if !l.frozenSince.IsZero() {
		reading.Open = max(reading.Open, reading.Time.Sub(l.frozenSince))
	}
	return reading
}

// relay publishes one of the loop's own reports, under the agent's id and identity.
func (l *loop) relay(e instrument.Event) {
	f, end := l.faults[e.Type], e.Start.Add(e.Duration())
	beforeWatching := e.State == instrument.Ended && end.Before(l.watcher.Started)
	told := !end.After(f.lastEnd) || !e.Type.Kind().Overlaps && f.lastEnd.Sub(e.Start) > e.Duration()/2
	switch open := f.Open(); {
	case open != nil && f.theirID == e.ID:
	case e.Type == instrument.Stall && !instrument.Stalled(e.Duration(), l.watcher.Threshold):
		l.short = e
		return
	case beforeWatching || told:
		return
	case f.raisedByAgent() && end.After(open.Start):
		if open.Cause == instrument.CauseStopped {
			return // the loop could not see why it was held
		}
	default:
		f.End()
	}
	f.theirID = e.ID
	if e.State == instrument.Ended {
		f.Conclude(e)
	} else {
		f.Report(e)
	}
}

// raise follows a stall that the loop has not reported, given how long it has been held.
func (l *loop) raise(held time.Duration) {
	f, threshold := l.faults[instrument.Stall], l.watcher.Threshold
	start := l.reading.Time.Add(-held)
	if f.raisedByAgent() && (held == 0 || start.Sub(f.Open().Start) > threshold) {
		f.End()
	}
	if l.view.About.Threshold == threshold {
		threshold += reportGrace
	}

	e := instrument.Event{Type: instrument.Stall, Start: start, Cause: instrument.CauseUnknown}
	switch {
	case !instrument.Stalled(held, threshold):
		return
	case f.raisedByAgent():
		e = *f.Open()
	case f.Open() != nil, f.lastEnd.Sub(start) > held/2: // the loop has told of it
		return
	case l.short.State == instrument.Ongoing && sameStart(l.short.Start, start):
		e, f.theirID = l.short, l.short.ID
	}
	e.DurationMS, e.Phase = instrument.Ms(l.reading.Time.Sub(e.Start)), l.view.Counters.CurrentPhase()
	if !l.frozenSince.IsZero() {
		e.Cause, e.BeganBeforeAttach = instrument.CauseStopped, !l.seenRunning && held > l.reading.Open
	}
	f.Observe(e)
}

// sameStart compares times that two processes have each worked out from one reading of a clock.
func sameStart(a, b time.Time) bool { return a.Sub(b).Abs() < 5*time.Millisecond }

func (l *loop) publish(e instrument.Event) {
	e.Identity = l.identity()
	if open := l.reading.Open; e.Type == instrument.Stall && open > e.Duration() && sameStart(e.Start, l.reading.Time.Add(-open)) {
		e.DurationMS = instrument.Ms(open) // it has gone on since the loop reported it
	}
	l.stalls.Add(l.watcher.Feed.Publish(e))
	if f := l.faults[e.Type]; e.State == instrument.Ended {
		f.theirID, f.lastEnd = "", e.Start.Add(e.Duration())
	}
}

// sumUp reports the open events for the last time, as ended if the loop has.
func (l *loop) sumUp(ended bool) {
	for _, f := range l.faults {
		if ended {
			f.End()
		}
		f.Flush()
	}
}

func (l *loop) snapshot(pool *instrument.Pool) *instrument.Snapshot {
	s := l.view.Snapshot(l.held(l.view.Reading(l.view.Now(), time.Now())))
	s.Identity, s.Since, s.Liveness, s.Recent, s.Pool = l.identity(), l.view.About.Since, l.liveness, l.judge.Recent(), pool
	l.stalls.Fill(s)
	return s
}

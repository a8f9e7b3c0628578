package agent

import (
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

// reportGrace is how long a loop with the agent's threshold gets to report a stall itself.
const reportGrace = 50 * time.Millisecond

// embedded follows one embedded loop. It passes on the loop's own reports, and raises the stalls
// that those cannot cover: of a process that is frozen, or under a threshold shorter than the
// loop's. All its methods need the agent's lock.
type embedded struct {
	agent *Agent
	view  *record.View
	id    instrument.Identity
	// samePIDs says that the loop's thread id means the same here.
	samePIDs bool

	judge    instrument.Judge
	reading  instrument.Reading
	liveness instrument.Liveness
	// frozenSince is zero unless the process is frozen, and thawed says that it has been seen not to be.
	frozenSince time.Time
	thawed      bool

	// early is the loop's last report of a stall that was not yet one by the agent's threshold.
	early instrument.Event

	tracks    map[instrument.EventType]*track
	stalls    map[instrument.Cause]uint64
	lastStall *instrument.Event
}

// track is a loop's events of one type. They cannot overlap, which bounds what a loop can claim.
type track struct {
	open *instrument.Event
	// theirs is the loop's id for the open event. It is empty if the agent raised that.
	theirs string
	// ended is when the last event ended.
	ended time.Time
}

func newEmbedded(e *embedder, view *record.View) *embedded {
	l := &embedded{
		agent: e.agent, view: view, id: e.who.Identity, samePIDs: view.About.PID == e.who.Identity.PID,
		judge: instrument.Judge{Threshold: e.agent.options.Threshold}, liveness: instrument.LiveRunning,
		tracks: map[instrument.EventType]*track{instrument.Stall: {}, instrument.Spin: {}, instrument.PoolStarved: {}},
		stalls: map[instrument.Cause]uint64{},
	}
	l.id.Loop, l.id.Thread = instrument.NewID(), view.About.Thread
	return l
}

func (l *embedded) identity() instrument.Identity {
	id := l.id
	if l.samePIDs {
		id.TID = int(l.view.Counters.TID)
	}
	return id
}

// observe reads the loop, and reports whether it has turned.
func (l *embedded) observe(allowance *int, frozen bool) bool {
	last := l.reading
	l.reading = l.view.Reading(l.view.Now(), time.Now())
	switch {
	case !frozen:
		l.frozenSince, l.thawed = time.Time{}, true
	case l.frozenSince.IsZero():
		l.frozenSince = l.reading.Time
	}

	events, lost := l.view.Reports(allowance)
	l.agent.drops.reports += lost
	for i, e := range events {
		if !slices.ContainsFunc(events[i+1:], func(later instrument.Event) bool { return later.ID == e.ID }) {
			l.pass(e)
		}
	}
	l.raise(l.open(l.reading))

	reading := l.reading
	reading.Open = l.open(reading)
	l.liveness = l.judge.Observe(reading)
	return l.reading.Iterations != last.Iterations && !last.Time.IsZero()
}

// open returns for how long the loop has been unable to take an event.
func (l *embedded) open(reading instrument.Reading) time.Duration {
	if l.frozenSince.IsZero() {
		return reading.Open
	}
	return max(reading.Open, reading.Time.Sub(l.frozenSince))
}

// pass publishes one of the loop's own reports, under the agent's id and identity.
func (l *embedded) pass(e instrument.Event) {
	t, end, theirs := l.tracks[e.Type], e.Start.Add(e.Duration()), e.ID
	switch open := t.open; {
	case open != nil && t.theirs == theirs:
		e.ID, e.Start = open.ID, open.Start
	case e.Type == instrument.Stall && !instrument.Stalled(e.Duration(), l.agent.options.Threshold):
		l.early = e
		return
	case e.State == instrument.Ended && end.Before(l.agent.started),
		e.Type != instrument.PoolStarved && t.ended.Sub(e.Start) > e.Duration()/2, // told already
		!end.After(t.ended):
		return
	case open != nil && t.theirs == "" && end.After(open.Start):
		if open.Cause == instrument.CauseStopped {
			return // the loop could not see why it was held
		}
		e.ID, e.Start = open.ID, open.Start
	default:
		l.end(t)
		e.ID = instrument.NewID()
	}
	t.theirs = theirs
	l.publish(e)
}

// raise reports a stall that the loop has not.
func (l *embedded) raise(open time.Duration) {
	t, threshold := l.tracks[instrument.Stall], l.agent.options.Threshold
	start := l.reading.Time.Add(-open)
	if t.open != nil && t.theirs == "" && (open == 0 || start.Sub(t.open.Start) > threshold) {
		l.end(t)
	}
	if l.view.About.Threshold == threshold {
		threshold += reportGrace
	}
	if !instrument.Stalled(open, threshold) || t.open != nil && t.theirs != "" || t.open == nil && t.ended.Sub(start) > open/2 {
		return
	}

	e := instrument.Event{Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ongoing, Start: start, Cause: instrument.CauseUnknown}
	if t.open != nil {
		e = *t.open
	} else if early := l.early; early.State == instrument.Ongoing && sameStart(early.Start, start) {
		early.ID, t.theirs = e.ID, early.ID
		e = early
	}
	e.DurationMS, e.Phase = instrument.Ms(l.reading.Time.Sub(e.Start)), l.view.Counters.CurrentPhase()
	if !l.frozenSince.IsZero() {
		e.Cause, e.BeganBeforeAttach = instrument.CauseStopped, !l.thawed && open > l.reading.Open
	}
	if t.open == nil || isNews(l.lastStall, &e) {
		l.publish(e)
	} else {
		t.open = &e
	}
}

// sameStart compares times that two processes have each worked out from one reading of a clock.
func sameStart(a, b time.Time) bool { return a.Sub(b).Abs() < 5*time.Millisecond }

func (l *embedded) publish(e instrument.Event) {
	e.Identity = l.identity()
	if open := l.reading.Open; e.Type == instrument.Stall && open > e.Duration() && sameStart(e.Start, l.reading.Time.Add(-open)) {
		e.DurationMS = instrument.Ms(open) // it has gone on since the loop reported it
	}
	t, published := l.tracks[e.Type], l.agent.feed.Publish(e)
	if t.open = published; e.State == instrument.Ended {
		*t = track{ended: e.Start.Add(e.Duration())}
	}
	if e.Type == instrument.Stall {
		if l.lastStall = published; e.State == instrument.Ended {
			l.stalls[e.Cause]++
		}
	}
}

// end ends a track's open event, with the length that was last seen.
func (l *embedded) end(t *track) {
	if t.open != nil {
		e := *t.open
		e.State = instrument.Ended
		l.publish(e)
	}
}

// sumUp reports the open events for the last time, as ended if the loop has.
func (l *embedded) sumUp(ended bool) {
	for _, t := range l.tracks {
		if ended {
			l.end(t)
		} else if t.open != nil {
			l.publish(*t.open)
		}
	}
}

func (l *embedded) snapshot(pool *instrument.Pool) *instrument.Snapshot {
	reading := l.view.Reading(l.view.Now(), time.Now())
	reading.Open = l.open(reading)
	s := l.view.Snapshot(reading)
	s.Identity, s.Since, s.Liveness, s.Recent = l.identity(), l.view.About.Since, l.liveness, l.judge.Recent()
	s.Pool, s.Stalls, s.LastStall = pool, maps.Clone(l.stalls), l.lastStall
	return s
}

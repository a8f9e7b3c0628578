package api

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// liveSeconds is how much of each loop's past is kept second by second.
	liveSeconds = 180
	// lagSeconds is the span of Vitals.LagMS.
	lagSeconds = 10
)

// Vitals is how a loop is doing now.
type Vitals struct {
	Liveness    instrument.Liveness `json:"liveness" enum:"idle,running,saturated,spinning,stalled,exited"`
	Severity    int                 `json:"severity" doc:"Higher is worse. Loops are listed by it."`
	Utilization *float64            `json:"utilization,omitempty" doc:"Of the last few seconds."`
	LagMS       *float64            `json:"lag_ms,omitempty" doc:"The highest 99th percentile among the last ten seconds."`
	PoolQueued  *int                `json:"pool_queued,omitempty"`
	Starved     bool                `json:"pool_starved,omitempty"`
}

// Trouble is an event in a few words.
type Trouble struct {
	ID         string           `json:"id"`
	State      instrument.State `json:"state"`
	Start      time.Time        `json:"start"`
	DurationMS float64          `json:"duration_ms"`
	Cause      instrument.Cause `json:"cause,omitempty"`
	Summary    string           `json:"summary"`
}

// Pulse is the part of a loop that only the live table has.
type Pulse struct {
	Now       *Vitals  `json:"now,omitempty" doc:"Absent for a loop that is no longer watched."`
	Heartbeat string   `json:"heartbeat,omitempty" doc:"One character a second, oldest first: '.' idle, '0' to '9' tenths of utilization, 'F' saturated, 'P' spinning, 'S' stalled, '?' not measured, 'X' exited."`
	LastStall *Trouble `json:"last_stall,omitempty"`
}

// track follows one loop.
type track struct {
	id string
	// last is the latest snapshot, and liveness its liveness as events have since amended it.
	last     *instrument.Snapshot
	liveness instrument.Liveness

	lastStall *instrument.Event
	ongoing   map[string]*instrument.Event
	// over lists the events that have left ongoing without a last report, until readers are told.
	over []string
	// amended says that readers need the whole row again.
	amended bool
	// stalled says that a stall was reported since the last beat.
	stalled bool

	heartbeat []byte
	lags      [lagSeconds]float64
	seconds   seconds
	// unsaved holds what has not yet been handed to the history's first tier, and to its others.
	unsaved [2]point
}

func newTrack(s *instrument.Snapshot, at time.Time) *track {
	t := &track{id: s.Loop, last: s, liveness: s.Liveness, lastStall: s.LastStall, unsaved: [2]point{{}, {}}}
	if s.Time.Sub(s.Since) < 3*tick { // young enough for its whole life to be one point
		t.last = &instrument.Snapshot{Identity: s.Identity, Time: s.Since}
		t.advance(s, latestOf(at, s.Since), point{})
	}
	return t
}

// advance takes the next snapshot and books what the loop did at the time at. It overwrites scratch.
func (t *track) advance(s *instrument.Snapshot, at time.Time, scratch point) {
	clear(scratch)
	if t.last.Liveness != instrument.LiveExited {
		scratch.observe(t.last, s)
	}
	if len(scratch) > 0 {
		t.seconds.add(scratch, at)
		for m, value := range scratch {
			t.unsaved[0].add(m.family, m.name, value)
		}
	}
	copy(t.lags[:], t.lags[1:])
	t.lags[lagSeconds-1] = scratch[measure{lagMS, "p99"}]

	if e, before := s.LastStall, t.last.LastStall; e != nil && (before == nil || e.ID != before.ID) {
		t.stalled = true // even if a storm keeps it from being reported
	}
	t.last, t.liveness = s, s.Liveness
	for id, e := range t.ongoing {
		switch {
		case s.Liveness == instrument.LiveExited || outlived(e, s):
			delete(t.ongoing, id)
			t.over = append(t.over, id)
		case e.Type == instrument.Stall:
			t.liveness = instrument.LiveStalled
		}
	}
	t.heartbeat = push(t.heartbeat, t.beat(scratch))
	t.stalled = false
}

// outlived reports whether the snapshot shows that e is over, so that its last report was lost.
func outlived(e *instrument.Event, s *instrument.Snapshot) bool {
	if s.Time.Sub(e.Time) < 3*tick {
		return false
	}
	return e.Type == instrument.Stall && s.Liveness != instrument.LiveStalled ||
		e.Type == instrument.Spin && s.Liveness != instrument.LiveSpinning ||
		e.Type == instrument.PoolStarved && s.Pool != nil && s.Pool.DepthKnown && s.Pool.Queued == 0
}

func push[T any](ring []T, item T) []T {
	if len(ring) == liveSeconds {
		ring = slices.Delete(ring, 0, 1)
	}
	return append(ring, item)
}

var beats = map[instrument.Liveness]byte{
	instrument.LiveStalled: 'S', instrument.LiveSpinning: 'P', instrument.LiveSaturated: 'F', instrument.LiveExited: 'X',
}

func (t *track) beat(second point) byte {
	busy, wait := second[measure{timeMS, "busy"}], second[measure{timeMS, "wait"}]
	switch {
	case t.stalled:
		return 'S'
	case beats[t.liveness] != 0:
		return beats[t.liveness]
	case t.last.SharedPoller:
		return '?'
	case busy == 0:
		return '.'
	}
	return '0' + byte(min(10*busy/(busy+wait), 9))
}

// report takes an event of this loop.
func (t *track) report(e *instrument.Event) {
	if t.ongoing == nil {
		t.ongoing = map[string]*instrument.Event{}
	}
	if delete(t.ongoing, e.ID); e.State == instrument.Ongoing {
		t.ongoing[e.ID] = e
	}
	if e.Type != instrument.Stall {
		return
	}
	t.stalled = true
	if t.lastStall != nil && t.lastStall.ID != e.ID && e.Start.Before(t.lastStall.Start) {
		return // a folded storm, sent late
	}
	t.lastStall = e
	if e.State == instrument.Ongoing && t.liveness != instrument.LiveExited {
		t.liveness = instrument.LiveStalled
	} else if t.liveness == instrument.LiveStalled {
		t.liveness = instrument.LiveRunning
	}
}

// Running and idle loops rank alike, so that rows do not trade places as traffic comes and goes.
var severities = map[instrument.Liveness]int{
	instrument.LiveStalled: 7, instrument.LiveSpinning: 6, instrument.LiveSaturated: 4,
	instrument.LiveRunning: 2, instrument.LiveIdle: 2, instrument.LiveExited: 0,
}

const (
	severityStarved       = 5
	severityStalledLately = 3
	severityQuiet         = 1
)

func (t *track) vitals() *Vitals {
	s := t.last
	v := &Vitals{Liveness: t.liveness, Severity: severities[t.liveness]}
	if t.liveness == instrument.LiveExited {
		return v
	}
	for _, e := range t.ongoing {
		v.Starved = v.Starved || e.Type == instrument.PoolStarved
	}
	switch {
	case s.Quiet || s.SharedPoller:
		v.Severity = severityQuiet
	case v.Starved:
		v.Severity = max(v.Severity, severityStarved)
	case t.stalled || slices.Contains(t.heartbeat, 'S'):
		v.Severity = max(v.Severity, severityStalledLately)
	}
	if !s.SharedPoller {
		v.Utilization, v.LagMS = new(math.Round(s.Recent*1e3)/1e3), new(slices.Max(t.lags[:]))
	}
	if s.Pool != nil && s.Pool.DepthKnown {
		v.PoolQueued = new(s.Pool.Queued)
	}
	return v
}

func (t *track) pulse() Pulse {
	p := Pulse{Now: t.vitals(), Heartbeat: string(t.heartbeat)}
	if e := t.lastStall; e != nil {
		p.LastStall = &Trouble{e.ID, e.State, e.Start, e.DurationMS, e.Cause, e.Summary}
	}
	return p
}

// flush returns the bins that hold what is unsaved, as of the time at. The coarser tiers are
// brought up to date only if all is set.
func (t *track) flush(at time.Time, all bool) (bins []Bin) {
	if fine := t.unsaved[0]; len(fine) > 0 {
		bins = append(bins, fine.bin(t.last.Loop, Tiers[0].Step, at))
		for m, value := range fine {
			t.unsaved[1].add(m.family, m.name, value)
		}
		clear(fine)
	}
	if coarse := t.unsaved[1]; all && len(coarse) > 0 {
		for _, tier := range Tiers[1:] {
			bins = append(bins, coarse.bin(t.last.Loop, tier.Step, at))
		}
		clear(coarse)
	}
	return bins
}

// listed is a loop as it was at one moment.
type listed struct {
	*instrument.Snapshot
	Pulse
}

func worstLoopFirst(a, b listed) int {
	return cmp.Or(b.Now.Severity-a.Now.Severity, strings.Compare(a.Service, b.Service), a.PID-b.PID, a.TID-b.TID,
		strings.Compare(a.Loop, b.Loop))
}

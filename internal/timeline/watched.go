package timeline

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// liveSeconds is how much of each loop's past is kept second by second.
	liveSeconds = 180
	// lagSeconds is the span of Vitals.LagMS.
	lagSeconds = 10
)

// watched is the live state of one loop.
type watched struct {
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
	unsaved [2]measures
}

// watch begins to follow a loop from its first snapshot, which was read at the time at.
func watch(s *instrument.Snapshot, at time.Time) *watched {
	w := &watched{last: s, liveness: s.Liveness, lastStall: s.LastStall}
	w.ongoing, w.unsaved = map[string]*instrument.Event{}, [2]measures{{}, {}}
	if s.Time.Sub(s.Since) < 3*readEvery { // young enough for its whole life to be one reading
		w.last = &instrument.Snapshot{Identity: s.Identity, Time: s.Since}
		w.advance(s, latestOf(at, s.Since), measures{})
	}
	return w
}

// advance takes the next snapshot and books what the loop did at the time at. It overwrites scratch.
func (w *watched) advance(s *instrument.Snapshot, at time.Time, scratch measures) {
	clear(scratch)
	if w.last.Liveness != instrument.LiveExited {
		scratch.observe(w.last, s)
	}
	if len(scratch) > 0 {
		w.seconds.add(scratch, at)
		w.unsaved[0].merge(maps.All(scratch))
	}
	copy(w.lags[:], w.lags[1:])
	w.lags[lagSeconds-1] = scratch[measure{lagMS, "p99"}]

	if e, before := s.LastStall, w.last.LastStall; e != nil && (before == nil || e.ID != before.ID) {
		w.stalled = true // even if a storm keeps it from being reported
	}
	w.last, w.liveness = s, s.Liveness
	for id, e := range w.ongoing {
		switch {
		case s.Liveness == instrument.LiveExited || outlived(e, s):
			delete(w.ongoing, id)
			w.over = append(w.over, id)
		case e.Type == instrument.Stall:
			w.liveness = instrument.LiveStalled
		}
	}
	w.heartbeat = push(w.heartbeat, w.beat(scratch))
	w.stalled = false
}

// outlived reports whether the snapshot shows that e is over, so that its last report was lost.
func outlived(e *instrument.Event, s *instrument.Snapshot) bool {
	return s.Time.Sub(e.Time) >= 3*readEvery && e.Type.Kind().Over(s)
}

// push appends to a list of the last liveSeconds items.
func push[T any](ring []T, item T) []T {
	if len(ring) == liveSeconds {
		ring = slices.Delete(ring, 0, 1)
	}
	return append(ring, item)
}

var beats = map[instrument.Liveness]byte{
	instrument.LiveStalled: 'S', instrument.LiveSpinning: 'P', instrument.LiveSaturated: 'F', instrument.LiveExited: 'X',
}

// beat returns the heartbeat's character for the second just read.
func (w *watched) beat(second measures) byte {
	busy, wait := second[measure{timeMS, "busy"}], second[measure{timeMS, "wait"}]
	switch {
	case w.stalled:
		return 'S'
	case beats[w.liveness] != 0:
		return beats[w.liveness]
	case w.last.SharedPoller:
		return '?'
	case busy == 0:
		return '.'
	}
	return '0' + byte(min(10*busy/(busy+wait), 9))
}

// report takes an event of this loop.
func (w *watched) report(e *instrument.Event) {
	delete(w.ongoing, e.ID)
	if e.State == instrument.Ongoing {
		w.ongoing[e.ID] = e
	}
	if e.Type != instrument.Stall {
		return
	}
	w.stalled = true
	if w.lastStall != nil && w.lastStall.ID != e.ID && e.Start.Before(w.lastStall.Start) {
		return // a folded storm, sent late
	}
	w.lastStall = e
	if e.State == instrument.Ongoing && w.liveness != instrument.LiveExited {
		w.liveness = instrument.LiveStalled
	} else if w.liveness == instrument.LiveStalled {
		w.liveness = instrument.LiveRunning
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

func (w *watched) vitals() *Vitals {
	s := w.last
	v := &Vitals{Liveness: w.liveness, Severity: severities[w.liveness]}
	if w.liveness == instrument.LiveExited {
		return v
	}
	for _, e := range w.ongoing {
		v.Starved = v.Starved || e.Type == instrument.PoolStarved
	}
	switch {
	case s.Quiet || s.SharedPoller:
		v.Severity = severityQuiet
	case v.Starved:
		v.Severity = max(v.Severity, severityStarved)
	case w.stalled || slices.Contains(w.heartbeat, 'S'):
		v.Severity = max(v.Severity, severityStalledLately)
	}
	if !s.SharedPoller {
		v.Utilization, v.LagMS = new(math.Round(s.Recent*1e3)/1e3), new(slices.Max(w.lags[:]))
	}
	if s.Pool != nil && s.Pool.DepthKnown {
		v.PoolQueued = new(s.Pool.Queued)
	}
	return v
}

func (w *watched) pulse() Pulse {
	p := Pulse{Now: w.vitals(), Heartbeat: string(w.heartbeat)}
	if e := w.lastStall; e != nil {
		p.LastStall = &Trouble{e.ID, e.State, e.Start, e.DurationMS, e.Cause, e.Summary}
	}
	return p
}

// flush returns the bins that hold what is unsaved, as of the time at. The coarser tiers are
// brought up to date only if all is set.
func (w *watched) flush(at time.Time, all bool) (bins []Bin) {
	if fine := w.unsaved[0]; len(fine) > 0 {
		bins = append(bins, fine.bin(w.last.Loop, Tiers[0].Step, at))
		w.unsaved[1].merge(maps.All(fine))
		clear(fine)
	}
	if coarse := w.unsaved[1]; all && len(coarse) > 0 {
		for _, tier := range Tiers[1:] {
			bins = append(bins, coarse.bin(w.last.Loop, tier.Step, at))
		}
		clear(coarse)
	}
	return bins
}

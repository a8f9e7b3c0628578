package episode

import (
	"maps"

	"github.com/loopscope/loopscope/instrument"
)

// Tally is what a loop's snapshots say of its stalls. The zero value is ready. It is not safe for
// concurrent use.
type Tally struct {
	ended  map[instrument.Cause]uint64
	latest *instrument.Event
}

// Add takes note of a published report, of any type. Stalls may end out of order.
func (t *Tally) Add(e *instrument.Event) {
	if e.Type != instrument.Stall {
		return
	}
	if t.latest == nil || t.latest.ID == e.ID || !e.Start.Before(t.latest.Start) {
		t.latest = e
	}
	if e.State == instrument.Ended {
		// Snapshots share the map, so it is replaced and never changed.
		counts := map[instrument.Cause]uint64{}
		maps.Copy(counts, t.ended)
		counts[e.Cause]++
		t.ended = counts
	}
}

// Fill sets Stalls and LastStall.
func (t *Tally) Fill(s *instrument.Snapshot) { s.Stalls, s.LastStall = t.ended, t.latest }

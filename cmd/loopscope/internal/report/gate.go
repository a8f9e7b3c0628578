package report

import (
	"fmt"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Gate decides whether a run had a stall that the program answers for: one that is over the
// threshold by its [instrument.OwnPart] alone.
type Gate struct {
	threshold time.Duration
	// worst is the stall with the longest own part, of those that fail the gate.
	worst *instrument.Event
	// excused counts the other stalls, by their excuse.
	excused map[string]uint64
}

// judge takes the last report of an event of any type.
func (g *Gate) judge(e *instrument.Event) {
	if e.Type != instrument.Stall {
		return
	}
	own, limit := e.OwnPart(), g.threshold
	if !instrument.Stalled(e.Duration(), limit) { // an embedded loop has a threshold of its own
		limit = e.Duration() / 2
	}
	switch {
	case own.Excuse != "" && !instrument.Stalled(own.Duration(), limit):
		g.excused[own.Excuse] += uint64(max(e.Count, 1))
	case g.worst == nil || own.MS > g.worst.OwnPart().MS:
		g.worst = e
	}
}

// Failed reports whether any stall was the program's own.
func (g *Gate) Failed() bool { return g.worst != nil }

// Verdict says in one line why the gate failed, or which stalls it excused.
func (g *Gate) Verdict() string {
	switch {
	case g.Failed():
		own := g.worst.OwnPart()
		where := stackNote(g.worst)
		if own.Culprit != nil {
			where = ", in " + own.Where()
		} else if g.worst.Overload {
			where = ", with many short callbacks"
		}
		return shorten(instrument.Printable(fmt.Sprintf("failed: %s held its loop for %s%s", g.worst.Title(), instrument.FormatDuration(own.Duration()), where)))
	case len(g.excused) == 0:
		return "passed: no stalls"
	}
	return fmt.Sprintf("passed: %s excused (%s)", plural(total(g.excused), "stall"), counts(g.excused))
}

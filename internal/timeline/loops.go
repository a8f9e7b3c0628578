package timeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Listed is a watched loop as it was at one moment. It costs far less than a [Loop] to make.
type Listed struct {
	*instrument.Snapshot
	Pulse
}

// AsLoop sums up the loop.
func (l Listed) AsLoop() Loop {
	loop := Loop{l.Summary(), l.Pulse}
	loop.Liveness = l.Now.Liveness
	return loop
}

// Watched returns every watched loop, worst first.
func (t *Timeline) Watched() []Listed {
	t.mu.Lock()
	loops := make([]Listed, 0, len(t.loops))
	for _, w := range t.loops {
		loops = append(loops, Listed{w.last, w.pulse()})
	}
	t.mu.Unlock()
	slices.SortFunc(loops, func(a, b Listed) int {
		return cmp.Or(b.Now.Severity-a.Now.Severity, strings.Compare(a.Service, b.Service), a.PID-b.PID, a.TID-b.TID,
			strings.Compare(a.Loop, b.Loop))
	})
	return loops
}

// Table returns the live table. It calls join with the timeline locked, so that whoever begins to
// listen there gets exactly the changes that follow this table.
func (t *Timeline) Table(join func()) *Table {
	t.mu.Lock()
	defer t.mu.Unlock()
	join()
	table := &Table{Time: time.Now(), Rows: rows(slices.Collect(maps.Values(t.loops))), Ongoing: []*instrument.Event{}}
	for _, w := range t.loops {
		for _, e := range w.ongoing {
			table.Ongoing = append(table.Ongoing, brief(e))
		}
	}
	return table
}

// Loop returns a loop, watched or past, or nil if there is none with that ID.
func (t *Timeline) Loop(ctx context.Context, id string) (*Loop, error) {
	if l, ok := t.find(id); ok {
		return new(l.AsLoop()), nil
	}
	stored, err := t.history.Loop(ctx, id)
	if stored == nil {
		return nil, t.noteRead(ctx, err)
	}
	return &Loop{Summary: stored.Summary}, t.noteRead(ctx, err)
}

// Past is [History.Loops] without the loops that are watched. It may return more than limit.
func (t *Timeline) Past(ctx context.Context, filter Filter, limit int) (loops []Loop, err error) {
	t.mu.Lock()
	live := maps.Clone(t.loops)
	t.mu.Unlock()
	stored, err := t.history.Loops(ctx, filter, limit+len(live))
	for _, loop := range stored {
		if live[loop.Loop] == nil {
			loops = append(loops, Loop{Summary: loop.Summary})
		}
	}
	return loops, t.noteRead(ctx, err)
}

func (t *Timeline) find(id string) (Listed, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.loops[id]; w != nil {
		return Listed{w.last, w.pulse()}, true
	}
	return Listed{}, false
}

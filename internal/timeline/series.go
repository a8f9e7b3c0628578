package timeline

import (
	"context"
	"math"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// mostBins is the most bins that one query should read. A longer range takes a coarser tier.
const mostBins = 1100

// Series is what a loop did over time, in columns. Entry i of every column covers the step
// that begins i steps after Start.
type Series struct {
	Start   time.Time                       `json:"start"`
	StepS   int                             `json:"step_s"`
	Watched []bool                          `json:"watched" doc:"Whether the loop was watched in each step. Where it was not, the columns' zeros mean nothing."`
	Columns map[string]map[string][]float32 `json:"columns" doc:"By family and name. A column that would be all zeros, or that was not measured, is left out."`
}

// Series returns what a loop did in the part of [from, to) that it lived through, in about so
// many steps at most.
func (t *Timeline) Series(ctx context.Context, loop *Loop, from, to time.Time, steps int) (Series, error) {
	born, end := t.life(ctx, loop)
	from, to = latestOf(from, born), earliestOf(to, end)
	if !from.Before(to) {
		return Series{Start: from, StepS: 1, Watched: []bool{}, Columns: map[string]map[string][]float32{}}, nil
	}

	bins, unsaved := t.recent(loop.Loop)
	step := readEvery
	if len(bins) == 0 || from.Before(bins[0].Start.Add(-3*readEvery)) {
		storedStep, stored, err := t.storedBins(ctx, loop.Loop, from, to)
		err = t.noteRead(ctx, err)
		switch {
		case err == nil && storedStep == Tiers[0].Step:
			step, bins = storedStep, append(stored, unsaved[0])
		case err == nil:
			step, bins = storedStep, append(stored, unsaved[:]...)
		case len(bins) > 0 && bins[0].Start.Before(to): // the last minutes do not need the history
			from = bins[0].Start
		default:
			return Series{}, err
		}
	}
	return tabulate(bins, from, to, step*(to.Sub(from)/step/time.Duration(steps+1)+1)), nil
}

// life returns the span in which a loop may have readings.
func (t *Timeline) life(ctx context.Context, loop *Loop) (born, end time.Time) {
	born = loop.Start
	if stored, _ := t.history.Loop(ctx, loop.Loop); stored != nil { // reading the bins reports a failing history
		born = earliestOf(born, stored.FirstSeen)
	}
	switch {
	case loop.Liveness == instrument.LiveExited:
		return born, loop.Time
	case loop.Now != nil: // the second under way has no reading yet
		return born, latestOf(loop.Time.Add(-readEvery/2), loop.Start.Add(1))
	}
	// Its summary may be as old as the coarsest step.
	return born, earliestOf(loop.Time.Add(Tiers[len(Tiers)-1].Step), time.Now())
}

// recent returns a loop's bins of one second, and what is unsaved in the history's first tier
// and in its others.
func (t *Timeline) recent(id string) (seconds []Bin, unsaved [2]Bin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.loops[id]; w != nil {
		seconds = w.seconds.bins(id)
		for i, p := range w.unsaved {
			unsaved[i] = p.bin(id, readEvery, t.booked)
		}
	}
	return seconds, unsaved
}

func latestOf(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliestOf(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// storedBins reads the finest tier that suits the range. A history that is short of room drops
// fine bins early, so a coarser tier is taken if it reaches further back.
func (t *Timeline) storedBins(ctx context.Context, loop string, from, to time.Time) (step time.Duration, bins []Bin, err error) {
	reach := to
	for _, tier := range Tiers {
		if tier.Keep != 0 && (time.Since(from) > tier.Keep+time.Minute || to.Sub(from) > mostBins*tier.Step) {
			continue
		}
		found, err := t.history.Bins(ctx, loop, tier.Step, from.Truncate(tier.Step), to)
		if err != nil {
			return 0, nil, err
		}
		reachesFurther := len(found) > 0 && !found[0].Start.Add(tier.Step).After(reach)
		if step == 0 || reachesFurther {
			step, bins = tier.Step, found
			if len(found) > 0 {
				reach = found[0].Start
			}
		}
		if reach.Sub(from) <= step {
			break
		}
	}
	return step, bins, nil
}

// tabulate rolls bins up into steps, which are multiples of theirs.
func tabulate(bins []Bin, from, to time.Time, step time.Duration) Series {
	start := from.Truncate(step)
	steps := int((to.Sub(start) + step - 1) / step)
	series := Series{start, int(step / time.Second), make([]bool, steps), map[string]map[string][]float32{}}
	columns := map[measure][]float32{}
	for _, bin := range bins {
		i := int(bin.Start.Sub(start) / step)
		if bin.Start.Before(start) || i >= steps || len(bin.Measures) == 0 {
			continue
		}
		series.Watched[i] = true
		for m, value := range bin.Measures.all() {
			column := columns[m]
			if column == nil {
				column = make([]float32, steps)
				columns[m] = column
			}
			if families[m.family].peak {
				column[i] = max(column[i], float32(value))
			} else {
				column[i] = min(column[i]+float32(value), math.MaxFloat32)
			}
		}
	}
	for m, column := range columns {
		name := families[m.family].name
		if series.Columns[name] == nil {
			series.Columns[name] = map[string][]float32{}
		}
		series.Columns[name][m.name] = column
	}
	return series
}

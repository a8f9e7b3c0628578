package api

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

func (s *Server) getSeries(ctx context.Context, in *struct {
	ByID
	Range
	Points int `query:"points" default:"300" minimum:"2" maximum:"2000" doc:"About the most steps to return."`
}) (*reply[Series], error) {
	from, to, err := in.bounds()
	if err != nil {
		return nil, err
	}
	loop, err := s.getLoop(ctx, &in.ByID)
	if err != nil {
		return nil, err
	}
	// The range shrinks to the loop's life.
	end := loop.Body.Time
	switch {
	case loop.Body.Liveness == instrument.LiveExited:
	case loop.Body.Now != nil: // the second under way has no reading yet
		end = latestOf(end.Add(-tick/2), loop.Body.Start.Add(1))
	default: // its summary may be as old as the coarsest step
		end = earliestOf(end.Add(Tiers[len(Tiers)-1].Step), time.Now())
	}
	born := loop.Body.Start
	if seen, _ := s.archive.history.FirstSeen(ctx, in.ID); !seen.IsZero() { // a failing history is reported below
		born = earliestOf(born, seen)
	}
	from, to = latestOf(from, born), earliestOf(to, end)
	if !from.Before(to) {
		return answer(Series{Start: from, StepS: 1, Watched: []bool{}, Columns: map[string]map[string][]float32{}})
	}

	bins, unsaved := s.monitor.recent(in.ID)
	step := tick
	if len(bins) == 0 || from.Before(bins[0].Start.Add(-3*tick)) {
		storedStep, stored, err := s.storedBins(ctx, in.ID, from, to)
		switch {
		case s.archive.read(ctx, err) == nil:
			if step, bins = storedStep, append(stored, unsaved[0]); step != Tiers[0].Step {
				bins = append(bins, unsaved[1])
			}
		case len(bins) > 0 && bins[0].Start.Before(to): // the last minutes do not need the history
			from = bins[0].Start
		default:
			return nil, unavailable(err)
		}
	}
	return answer(tabulate(bins, from, to, step*(to.Sub(from)/step/time.Duration(in.Points+1)+1)))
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
func (s *Server) storedBins(ctx context.Context, loop string, from, to time.Time) (step time.Duration, bins []Bin, err error) {
	reach := to
	for _, tier := range Tiers {
		if tier.Keep != 0 && (time.Since(from) > tier.Keep+time.Minute || to.Sub(from) > mostBins*tier.Step) {
			continue
		}
		found, err := s.archive.history.Bins(ctx, loop, tier.Step, from.Truncate(tier.Step), to)
		if err != nil {
			return 0, nil, err
		}
		if step == 0 || len(found) > 0 && !found[0].Start.Add(tier.Step).After(reach) {
			if step, bins = tier.Step, found; len(found) > 0 {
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
		if bin.Start.Before(start) || i >= steps || len(bin.Point) == 0 {
			continue
		}
		series.Watched[i] = true
		for m, value := range bin.Point.measures() {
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

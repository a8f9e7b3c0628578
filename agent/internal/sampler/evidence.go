package sampler

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

var errNoSample = errors.New("no sample was taken and named in time")

// breakdown is milliseconds by cause.
type breakdown = map[instrument.Cause]float64

// evidence is what the samples of one fault have shown. It is not safe for concurrent use.
type evidence struct {
	profile blame.Profile
	// shares holds the samples' time by the cause seen, and then by the cause that the stack shows.
	shares map[instrument.Cause]breakdown
	phases [instrument.PhaseSlots]time.Duration
	// first and last are the earliest and the latest sample.
	first, last Observation
	// failure is why the latest sample that could not be taken could not.
	failure error
}

func (v *evidence) add(o Observation) {
	if v.shares == nil {
		v.shares, v.first = map[instrument.Cause]breakdown{}, o
	}
	if v.shares[o.Seen] == nil {
		v.shares[o.Seen] = breakdown{}
	}
	v.last = o
	weight := v.profile.Add(o.Sample, o.Taken)
	v.shares[o.Seen][o.Cause] += instrument.Ms(weight)
	if o.Phase != instrument.NoPhase {
		v.phases[o.Phase] += weight
	}
	if o.Reason == "" && o.Cause != instrument.CauseGC { // a collection moves what tells callbacks apart
		v.profile.Running(o.Callback, o.Taken)
	}
}

// explain adds the evidence to an event that holds the scheduler's Cause, Breakdown and Syscall,
// and refines those. It replaces maps and slices, and changes none.
func (v *evidence) explain(e *instrument.Event) {
	if v.profile.Len() == 0 {
		e.StackNote = cmp.Or(v.failure, errNoSample).Error()
		return
	}
	var cores float64
	if elapsed := v.last.Taken.Sub(v.first.Taken); elapsed > 0 {
		cores = float64(v.last.ProcessCPU-v.first.ProcessCPU) / float64(elapsed)
	}
	e.Breakdown = refine(e.Breakdown, v.shares, cores*e.DurationMS)
	if cause := instrument.MainCause(e.Breakdown); cause != e.Cause {
		e.Cause, e.Syscall = cause, ""
	}
	e.Phase = instrument.Phase(slices.Index(v.phases[:], slices.Max(v.phases[:])))
	v.profile.Explain(e)
}

// refine divides the time that the scheduler measured for each cause as its samples are divided.
// processCPU is the time that all the process's threads together ran meanwhile.
func refine(measured breakdown, shares map[instrument.Cause]breakdown, processCPU float64) breakdown {
	refined := breakdown{}
	for seen, ms := range measured {
		var whole float64
		for _, weight := range shares[seen] {
			whole += weight
		}
		if whole == 0 {
			refined[seen] += ms
		}
		for shown, weight := range shares[seen] {
			refined[shown] += ms * weight / whole
		}
	}
	// A collector with more helpers than there are CPUs takes the CPU from its own thread. That is
	// part of the collection, as far as the process's other threads did run.
	if cpu, gc := measured[instrument.CauseCPU], refined[instrument.CauseGC]; cpu > 0 && gc > 0 {
		helped := max(min(measured[instrument.CausePreempted]*min(gc/cpu, 1), processCPU-cpu), 0)
		refined[instrument.CauseGC] += helped
		refined[instrument.CausePreempted] -= helped
	}
	for cause, ms := range refined {
		refined[cause] = math.Round(ms*1e3) / 1e3
	}
	maps.DeleteFunc(refined, func(_ instrument.Cause, ms float64) bool { return ms == 0 })
	return refined
}

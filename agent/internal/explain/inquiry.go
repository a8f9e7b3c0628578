// Package explain turns samples of a stalled thread's stack into a diagnosis: the stack to blame,
// the causes that the scheduler cannot tell apart, and what a blocked call waits for.
package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

const (
	// A sample stands for the time since the one before, within these bounds.
	leastWeight, mostWeight = 10 * time.Millisecond, time.Second
	// A stall is overload if it has at least overloadSamples, and three in four of its last
	// recentSamples each caught a callback that no other did.
	overloadSamples = 5
	recentSamples   = 64
)

// Inquiry gathers the samples of one busy stretch. It is not safe for concurrent use.
type Inquiry struct {
	thread   *unwind.Thread
	pid, tid int

	profile profile
	// shares holds the samples' weights by the cause seen, then by the cause meant.
	shares      map[instrument.Cause]map[instrument.Cause]float64
	phases      [instrument.PhaseSlots]float64
	callbacks   []uint64
	first, last moment
	taken       time.Time
	failure     error
}

// Begin starts an inquiry into what a thread is doing.
func Begin(t *unwind.Thread, pid, tid int) *Inquiry {
	return &Inquiry{thread: t, pid: pid, tid: tid, shares: map[instrument.Cause]map[instrument.Cause]float64{}}
}

// Sample takes one sample. It drops it, with no error, if stillOpen is false once it is taken.
// If it takes two, it asks after each, and keeps the last for which the answer was true.
func (q *Inquiry) Sample(stillOpen func() bool) (Place, error) {
	s, err := q.thread.SampleIf(func() bool {
		open := stillOpen()
		if open {
			q.taken = time.Now()
		}
		return open
	})
	if errors.Is(err, unwind.ErrUnwanted) {
		return Place{}, nil
	}
	if err != nil {
		q.failure = err
		return Place{}, err
	}
	weight := leastWeight
	now := now(q.pid)
	if q.first.at.IsZero() {
		q.first = now
	} else {
		weight = min(max(now.at.Sub(q.last.at), leastWeight), mostWeight)
	}
	q.last = now
	q.add(s, weight.Seconds())
	return Locate(s), nil
}

func (q *Inquiry) add(s unwind.Sample, weight float64) {
	r := classify(s)
	// After a sample that was slow to name, its descriptor may be another file's.
	if (r.meant == instrument.CauseIO || r.meant == instrument.CauseLock) && time.Since(q.taken) < leastWeight {
		r.target = Target(q.pid, q.tid, r.syscall, s.Syscall.Args)
	}
	if r.meant == instrument.CauseLock && waitsForGIL(s) {
		r.target = "the GIL, which another thread holds"
	}
	if q.shares[r.seen] == nil {
		q.shares[r.seen] = map[instrument.Cause]float64{}
	}
	q.shares[r.seen][r.meant] += weight
	if phase := decode.PhaseOf(s.Native); phase != instrument.NoPhase {
		q.phases[phase] += weight
	}
	q.profile.add(sighting{reason: r, stack: blame(s), cut: s.Cut, note: s.Reason, lineNote: s.Note, count: 1, weight: weight})
	if s.Reason == "" && r.meant != instrument.CauseGC {
		q.callbacks = append(q.callbacks[max(len(q.callbacks)+1-recentSamples, 0):], callback(s))
	}
}

// blame returns the sample's frames with User left only on those that may be the culprit.
func blame(s unwind.Sample) []instrument.Frame {
	frames := slices.Clone(s.Frames)
	inside := frames
	if !slices.ContainsFunc(s.Outer, runsLoop) {
		// The code that started the loop is on every stack, and holds up nothing.
		for i, f := range slices.Backward(frames) {
			if runsLoop(f) {
				inside = frames[:i]
				break
			}
		}
	}
	for i := len(inside); i < len(frames); i++ {
		frames[i].User = false
	}
	if slices.ContainsFunc(inside, func(f instrument.Frame) bool { return f.User }) {
		return frames
	}

	// With no code of the user's in sight, a package is the next best thing to name, or else a
	// part of the program that has no name.
	var program string
	if i := slices.IndexFunc(s.Native, func(f unwind.NativeFrame) bool { return f.Module.Main }); i >= 0 && s.Runtime == "" {
		program = s.Native[i].Module.Path
	}
	for i, f := range inside {
		origin := unwind.Origin(f)
		inside[i].User = f.File != "" && origin == unwind.Dependency || program != "" && f.Module == program && origin == unwind.Own
	}
	return frames
}

// Fill adds what the samples say to an event that holds the scheduler's Cause, Breakdown and
// Syscall, and refines those. It replaces maps and slices, and changes none.
func (q *Inquiry) Fill(e *instrument.Event) {
	if len(q.profile.sightings) == 0 {
		if q.failure != nil {
			e.StackNote = q.failure.Error()
		}
		return
	}
	if len(e.Breakdown) > 0 {
		e.Breakdown = refine(e.Breakdown, q.shares, q.last.coresSince(q.first)*e.DurationMS)
		if cause := instrument.MainCause(e.Breakdown); cause != e.Cause {
			e.Cause, e.Syscall = cause, ""
		}
	}

	e.Phase = instrument.Phase(slices.Index(q.phases[:], slices.Max(q.phases[:])))
	chief := q.profile.chief(e.Cause, e.Syscall)
	frames, answerable := q.profile.answerable(chief)
	e.Stack, e.StackCut, e.StackNote, e.Samples = frames, chief.cut, chief.note, q.profile.samples()
	if chief.cut && chief.note == "" {
		e.StackNote = fmt.Sprintf("only the innermost %d frames are kept", unwind.MaxFrames)
	}
	e.StackNote = strings.Trim(e.StackNote+"; "+chief.lineNote, "; ")
	if chief.meant == e.Cause && e.Cause != instrument.CauseGC {
		if e.Syscall == "" {
			e.Syscall = chief.syscall
		}
		if e.Syscall == chief.syscall {
			e.Target = chief.target
		}
	}
	// A stall that was denied the CPU is blamed on its code only if that took long too.
	blamed := e.Culprit() != nil && e.Cause != instrument.CauseGC
	running := e.Cause == instrument.CauseCPU || blamed && (e.Cause == instrument.CausePreempted || e.Cause == instrument.CauseThrottled)
	e.Overload = running && q.overloaded() || blamed && !answerable
}

func (q *Inquiry) overloaded() bool {
	distinct := slices.Compact(slices.Sorted(slices.Values(q.callbacks)))
	return len(q.callbacks) >= overloadSamples && 4*len(distinct) >= 3*len(q.callbacks)
}

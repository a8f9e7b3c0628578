// Package blame turns samples of a stack into a verdict: the stack and the culprit that answer
// for a cause, or that it was overload. Both sources use it, so both blame alike.
//
// Samples are weighted by the time that they stand for, since they are taken further apart as a
// fault grows long.
package blame

import (
	"cmp"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// A sample stands for the time since the one before, and for at least leastWeight. A gap of
	// over longestGap, and over a quarter of all that came before, is time that nobody watched.
	leastWeight, longestGap = 10 * time.Millisecond, 100 * time.Millisecond
	// mostEntries bounds the different samples that a profile keeps.
	mostEntries = 128
	// An event lists at most so many stacks, and so many frames in all.
	mostStacks, mostFrames = 24, 512
)

// Sample is what a thread was doing at one moment.
type Sample struct {
	// Stack is innermost first, with User set on the frames that may be blamed.
	Stack []instrument.Frame
	// Cut says that outer frames are left out, and Reason why other frames are missing.
	Cut    bool
	Reason string
	// Note says why frames that are there lack names or lines. It has no bearing on blame.
	Note string
	Activity
}

// Activity is why a thread was not in its poller, and what it waited for if it was blocked.
type Activity struct {
	Cause           instrument.Cause
	Syscall, Target string
	// Doing and Command are as in [instrument.Event].
	Doing, Command string
}

// entry stands for all samples with one stack and one activity.
type entry struct {
	Sample
	count  int
	weight time.Duration
}

// culprit returns the innermost frame that may be blamed, or the zero frame.
func (e *entry) culprit() instrument.Frame {
	if frame := instrument.Suspect(e.Stack); frame != nil {
		return *frame
	}
	return instrument.Frame{}
}

// Profile gathers the samples of one fault, in bounded memory. The zero value is ready. It is not
// safe for concurrent use.
type Profile struct {
	// entries serve to find the culprit, and stacks to list the samples. Past mostEntries, the
	// first keep their inner frames, and the second their outer ones.
	entries, stacks []*entry
	count           int
	scale           scale
	callbacks       callbacks
}

// scale weighs a series of looks.
type scale struct {
	last  time.Time
	total time.Duration
}

// weigh returns the time that the next look stands for.
func (s *scale) weigh(now time.Time) time.Duration {
	weight := leastWeight
	if !s.last.IsZero() {
		weight = min(max(now.Sub(s.last), leastWeight), max(longestGap, s.total/4))
	}
	s.last, s.total = now, s.total+weight
	return weight
}

// Len returns how many samples have been added.
func (p *Profile) Len() int { return p.count }

// Add takes a sample, which must not be changed afterwards, and returns the time that it stands for.
func (p *Profile) Add(s Sample, taken time.Time) time.Duration {
	weight := p.scale.weigh(taken)
	p.count++
	if len(p.stacks) == mostEntries {
		p.stacks = condense(p.stacks, func(stacks []*entry) bool { return len(stacks) <= mostEntries*3/4 })
	}
	p.entries = add(p.entries, entry{s, 1, weight})
	if len(p.entries) > mostEntries {
		p.dropLightest(p.entries[mostEntries])
	}
	p.stacks = add(p.stacks, entry{Sample{Stack: s.Stack, Cut: s.Cut}, 1, weight})
	return weight
}

// add merges an entry into the one with its stack and activity, or else appends it.
func add(entries []*entry, added entry) []*entry {
	for _, e := range entries {
		if e.Activity == added.Activity && slices.Equal(e.Stack, added.Stack) {
			e.count, e.weight = e.count+added.count, e.weight+added.weight
			return entries
		}
	}
	return append(entries, &added)
}

// dropLightest makes room for an entry. The lightest that has another with its culprit and cause
// gives that its weight, so that blame stays fair. If none has, the lightest goes but for
// the newest, which may be the first of many.
func (p *Profile) dropLightest(newest *entry) {
	type blamed struct {
		culprit        instrument.Frame
		cause          instrument.Cause
		library, doing string
	}
	slices.SortStableFunc(p.entries, func(a, b *entry) int { return cmp.Compare(b.weight, a.weight) })
	heirs, gone := map[blamed]*entry{}, len(p.entries)-1
	if p.entries[gone] == newest {
		gone--
	}
	var heir *entry
	for i, e := range p.entries {
		key := blamed{e.culprit(), e.Cause, instrument.Library(e.Stack), e.Doing}
		if heirs[key] == nil {
			heirs[key] = e
		} else {
			heir, gone = heirs[key], i
		}
	}
	if heir != nil {
		heir.count, heir.weight = heir.count+p.entries[gone].count, heir.weight+p.entries[gone].weight
	}
	p.entries = slices.Delete(p.entries, gone, gone+1)
}

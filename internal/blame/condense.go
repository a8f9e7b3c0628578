package blame

import (
	"cmp"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// condense merges entries until they fit. The lightest calls go first: a stack loses its inner
// frames as far as the call that has enough time under it, and joins the others that end there.
// No time is lost, and none goes to a function that did not have it.
func condense(entries []*entry, fits func([]*entry) bool) []*entry {
	if fits(entries) {
		return entries
	}
	// The calls form a tree. Call 0 is its root, and each entry has its path, outermost first.
	type edge struct {
		caller int
		frame  instrument.Frame
	}
	calls, weights, paths := map[edge]int{}, []time.Duration{0}, make([][]int, len(entries))
	for i, e := range entries {
		call := 0
		paths[i] = []int{call}
		for _, frame := range slices.Backward(e.Stack) {
			to := edge{call, frame}
			if calls[to] == 0 {
				calls[to], weights = len(weights), append(weights, 0)
			}
			call = calls[to]
			weights[call] += e.weight
			paths[i] = append(paths[i], call)
		}
	}

	for least := leastWeight; ; least += least / 2 {
		var merged []*entry
		ends := map[int]*entry{}
		for i, e := range entries {
			depth := len(e.Stack)
			for depth > 0 && weights[paths[i][depth]] < least {
				depth--
			}
			into := ends[paths[i][depth]]
			if into == nil {
				into = &entry{Sample: Sample{Stack: e.Stack[len(e.Stack)-depth:], Cut: e.Cut}}
				ends[paths[i][depth]], merged = into, append(merged, into)
			}
			into.count, into.weight = into.count+e.count, into.weight+e.weight
		}
		if fits(merged) {
			return merged
		}
	}
}

// samples returns the stacks, the heaviest first. Their counts and times add up to all that were taken.
func (p *Profile) samples() (samples []instrument.Sample) {
	var stacks []*entry
	for _, e := range p.stacks {
		stacks = append(stacks, new(*e))
	}
	if countFrames(stacks) > mostFrames {
		dropOuterFrames(stacks)
	}
	stacks = condense(stacks, func(entries []*entry) bool { return len(entries) <= mostStacks && countFrames(entries) <= mostFrames })
	slices.SortStableFunc(stacks, func(a, b *entry) int { return cmp.Compare(b.weight, a.weight) })
	for _, e := range stacks {
		if len(e.Stack) == 0 {
			e.Stack = []instrument.Frame{{Function: "(other stacks)"}}
		}
		samples = append(samples, instrument.Sample{Stack: e.Stack, Count: e.count, MS: instrument.Ms(e.weight)})
	}
	return samples
}

func countFrames(entries []*entry) (n int) {
	for _, e := range entries {
		n += len(e.Stack)
	}
	return n
}

// dropOuterFrames leaves out the frames that say least: most of those that all stacks begin with,
// and the outer ones of a stack that is cut anyway.
func dropOuterFrames(entries []*entry) {
	const keptCommon, keptOfCut = 8, 32
	whole := filter(entries, func(e *entry) bool { return !e.Cut && len(e.Stack) > 0 })
	outer := func(e *entry, n int) instrument.Frame { return e.Stack[len(e.Stack)-1-n] }
	common := 0
	differs := func(e *entry) bool { return len(e.Stack) == common || outer(e, common) != outer(whole[0], common) }
	for len(whole) > 0 && !slices.ContainsFunc(whole, differs) {
		common++
	}
	for _, e := range entries {
		if e.Cut {
			e.Stack = e.Stack[:min(len(e.Stack), keptOfCut)]
		} else if len(e.Stack) > 0 {
			e.Stack = e.Stack[:len(e.Stack)-max(common-keptCommon, 0)]
		}
	}
}

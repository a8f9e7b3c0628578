package explain

import (
	"cmp"
	"slices"

	"github.com/loopscope/loopscope/instrument"
)

const (
	maxSightings = 128
	// An event's profile holds at most this many stacks and frames. The rest are counted together.
	maxStacks, maxProfileFrames = 24, 512
)

// sighting is a stack that was seen for one reason, and how much.
type sighting struct {
	reason
	stack []instrument.Frame
	cut   bool
	note  string
	// lineNote says why lines are missing or not the original ones. Unlike note, it has no bearing on blame.
	lineNote string
	count    int
	weight   float64
}

func (s *sighting) culprit() instrument.Frame {
	if i := slices.IndexFunc(s.stack, func(f instrument.Frame) bool { return f.User }); i >= 0 {
		return s.stack[i]
	}
	return instrument.Frame{}
}

// profile is a bounded set of sightings.
type profile struct {
	sightings []*sighting
	total     int
}

func (p *profile) add(s sighting) {
	p.total += s.count
	for _, known := range p.sightings {
		if known.reason == s.reason && slices.Equal(known.stack, s.stack) {
			known.count += s.count
			known.weight += s.weight
			return
		}
	}
	if len(p.sightings) < maxSightings {
		p.sightings = append(p.sightings, &s)
		return
	}
	// The lightest makes way. Its weight goes to another with its culprit, so that blame stays fair.
	lightest := slices.MinFunc(p.sightings, func(a, b *sighting) int { return cmp.Compare(a.weight, b.weight) })
	gone := *lightest
	*lightest = s
	for _, heir := range p.sightings {
		if heir.meant == gone.meant && heir.culprit() == gone.culprit() {
			heir.weight += gone.weight
			break
		}
	}
}

// chief returns the sighting that best explains a cause: of those that show it, the function seen
// most, then its line seen most, then its stack seen most. Counting whole stacks alone would let
// a small job that always looks the same outvote a large one that has many callees.
func (p *profile) chief(cause instrument.Cause, syscall string) *sighting {
	candidates := prefer(p.sightings, func(s *sighting) bool { return s.meant == cause })
	candidates = prefer(candidates, func(s *sighting) bool { return s.syscall == syscall || syscall == "" })
	// A sample that ends before any of the user's code says nothing of who is to blame.
	candidates = prefer(candidates, func(s *sighting) bool { return s.note == "" || s.culprit().User })
	candidates = heaviest(candidates, func(s *sighting) [2]string { return [2]string{s.culprit().Function, s.culprit().File} })
	candidates = heaviest(candidates, func(s *sighting) int { return s.culprit().Line })
	candidates = prefer(candidates, func(s *sighting) bool { return s.note == "" })
	candidates = prefer(candidates, func(s *sighting) bool { return s.target != "" })
	return heaviest(candidates, func(s *sighting) *sighting { return s })[0]
}

// answerable returns the chief's stack from the innermost frame that can answer for the stall:
// a function of the user's that was on the stack for a third of the time. Of twenty equal helpers
// that is none, but their caller. It reports false if there is no such frame.
func (p *profile) answerable(chief *sighting) ([]instrument.Frame, bool) {
	peers := prefer(p.sightings, func(s *sighting) bool {
		return s.meant == chief.meant && s.note == "" && !s.cut && s.culprit().User
	})
	var count int
	var whole float64
	for _, s := range peers {
		count, whole = count+s.count, whole+s.weight
	}
	if count < overloadSamples || !slices.Contains(peers, chief) || !chief.culprit().User || chief.cut || chief.note != "" {
		return chief.stack, true
	}

	for i, frame := range chief.stack {
		if !frame.User {
			continue
		}
		var part float64
		for _, s := range peers {
			if slices.ContainsFunc(s.stack, func(f instrument.Frame) bool { return f.Function == frame.Function && f.File == frame.File }) {
				part += s.weight
			}
		}
		if 3*part < whole {
			continue
		}
		if frame == chief.culprit() {
			i = 0
		}
		return chief.stack[i:], true
	}
	return chief.stack, false
}

// prefer returns the sightings that pass a test, or all if none does.
func prefer(all []*sighting, test func(*sighting) bool) []*sighting {
	if passed := slices.DeleteFunc(slices.Clone(all), func(s *sighting) bool { return !test(s) }); len(passed) > 0 {
		return passed
	}
	return all
}

// heaviest returns the sightings that share the key with the most weight.
func heaviest[K comparable](all []*sighting, key func(*sighting) K) []*sighting {
	weights := map[K]float64{}
	best := key(all[0])
	for _, s := range all {
		k := key(s)
		if weights[k] += s.weight; weights[k] > weights[best] {
			best = k
		}
	}
	return prefer(all, func(s *sighting) bool { return key(s) == best })
}

// samples returns the stacks, the most frequent first. Their counts add up to all that were taken.
func (p *profile) samples() []instrument.Sample {
	var all []instrument.Sample
	for _, s := range p.sightings {
		if i := slices.IndexFunc(all, func(known instrument.Sample) bool { return slices.Equal(known.Stack, s.stack) }); i >= 0 {
			all[i].Count += s.count
		} else {
			all = append(all, instrument.Sample{Stack: s.stack, Count: s.count})
		}
	}
	slices.SortStableFunc(all, func(a, b instrument.Sample) int { return b.Count - a.Count })

	rest, frames := p.total, 0
	for i, sample := range all {
		if frames += len(sample.Stack); i == maxStacks || frames > maxProfileFrames {
			all = all[:i]
			break
		}
		rest -= sample.Count
	}
	if rest > 0 {
		all = append(all, instrument.Sample{Stack: []instrument.Frame{{Function: "(other stacks)"}}, Count: rest})
	}
	return slices.Clone(all)
}

package blame

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// fewestToInfer is how many samples of a function it takes to blame it for what none of them showed.
const fewestToInfer = 3

// Explain adds what the samples say to an event that has its Cause and length, and perhaps its
// Syscall: the stack to blame, the samples, what was waited for, and whether it was overload.
func (p *Profile) Explain(e *instrument.Event) {
	hasCulprit, many := true, p.callbacks.many()
	e.Doing, e.Command = p.doing(), p.mostly(func(s *entry) string { return s.Command })
	if candidates := p.explaining(e); len(candidates) > 0 {
		chosen := representative(candidates, e)
		e.Stack, hasCulprit = p.fromCulprit(chosen, many)
		e.StackCut, e.StackNote = chosen.Cut, chosen.Reason
		if chosen.Cut && chosen.Reason == "" {
			e.StackNote = fmt.Sprintf("only the innermost %d frames are kept", len(chosen.Stack))
		}
		e.StackNote = strings.Trim(e.StackNote+"; "+chosen.Note, "; ")
		if chosen.Cause == e.Cause && e.Cause != instrument.CauseGC {
			e.Syscall = cmp.Or(e.Syscall, chosen.Syscall)
			if e.Syscall == chosen.Syscall {
				e.Target = chosen.Target
			}
		}
	} else if p.count > 0 {
		e.StackNote = fmt.Sprintf("no sample was taken during the %s that most of the time went to", e.Cause)
	}
	e.Samples = p.samples()

	if e.IsChore() { // which is spread over much code by its nature
		return
	}
	// A thread that was denied the CPU has a culprit only if its code took long too.
	blamed := e.Culprit() != nil && e.Cause != instrument.CauseGC
	e.Overload = blamed && !hasCulprit || many && !blamed && e.Cause == instrument.CauseCPU
	e.ManyCallbacks = many && blamed && hasCulprit
}

// doing returns what the thread was most seen doing, if that is known for most of the time. So loading
// and a test runner's work together outweigh a test that is longer than either.
func (p *Profile) doing() string {
	known := filter(p.entries, func(s *entry) bool { return s.Doing != "" })
	if _, weight := sum(known); 2*weight > p.scale.total {
		return heaviest(known, func(s *entry) string { return s.Doing })[0].Doing
	}
	return ""
}

// mostly returns the value that the samples had for most of the time, whatever their causes, or nothing.
func (p *Profile) mostly(value func(*entry) string) string {
	most := heaviest(p.entries, value)
	_, whole := sum(p.entries)
	if _, weight := sum(most); 2*weight > whole {
		return value(most[0])
	}
	return ""
}

// explaining returns the entries that may explain an event's cause. Code that was seen doing
// something else does not, unless the time can have been spent nowhere else.
func (p *Profile) explaining(e *instrument.Event) []*entry {
	if shown := filter(p.entries, func(s *entry) bool { return s.Cause == e.Cause }); len(shown) > 0 {
		return shown
	}
	if !e.Cause.ShowsOnStack() {
		return p.entries
	}
	function := heaviest(p.entries, functionOf)
	if count, weight := sum(function); count >= fewestToInfer && 2*weight > e.Duration() {
		return function
	}
	return filter(p.entries, func(s *entry) bool { return s.Cause == instrument.CauseUnknown })
}

func functionOf(s *entry) instrument.Frame { return s.culprit().Callee() }

// ownerOf returns the user's function that an entry is blamed on, or else its package.
func ownerOf(s *entry) instrument.Frame {
	if name := s.culprit().Package; name != "" {
		return instrument.Frame{Package: name}
	}
	return functionOf(s)
}

// representative returns the entry that stands for the rest: the function with most time, then its
// line, then the package that it calls, then its stack. Going by whole stacks alone would let a small job that always looks
// the same outweigh a large one that recurses or has many callees.
func representative(entries []*entry, e *instrument.Event) *entry {
	entries = prefer(entries, func(s *entry) bool { return s.Doing == e.Doing && s.Command == e.Command })
	entries = prefer(entries, func(s *entry) bool { return s.Syscall == e.Syscall || e.Syscall == "" })
	// A sample that ends before any of the user's code says nothing of who is to blame.
	entries = prefer(entries, func(s *entry) bool { return s.Reason == "" || s.culprit().User })
	// A package's time counts together, however many of its functions share it.
	entries = heaviest(entries, ownerOf)
	entries = heaviest(entries, functionOf)
	entries = heaviest(entries, func(s *entry) int { return s.culprit().Line })
	entries = heaviest(entries, func(s *entry) string { return instrument.Library(s.Stack) })
	entries = prefer(entries, func(s *entry) bool { return s.Reason == "" })
	entries = prefer(entries, func(s *entry) bool { return s.Target != "" })
	return heaviest(entries, func(s *entry) *entry { return s })[0]
}

// fromCulprit returns an entry's stack from the innermost frame that can answer for the fault:
// a function of the user's that was on the stack for a third of the time, or for half if there
// were many callbacks. Of twenty equal helpers that is none, but their caller. It reports false if there is no such frame.
func (p *Profile) fromCulprit(chosen *entry, many bool) ([]instrument.Frame, bool) {
	peers := filter(p.entries, func(s *entry) bool { return s.Cause == chosen.Cause && s.Reason == "" && !s.Cut && s.culprit().User })
	count, whole := sum(peers)
	if count < fewestForOverload || !slices.Contains(peers, chosen) {
		return chosen.Stack, true
	}
	enough := whole / 3
	if many {
		enough = whole / 2
	}
	for i, frame := range chosen.Stack {
		if !frame.User {
			continue
		}
		_, part := sum(filter(peers, func(s *entry) bool {
			return slices.ContainsFunc(s.Stack, func(f instrument.Frame) bool { return f.Callee() == frame.Callee() })
		}))
		switch {
		case part < enough:
		case frame == chosen.culprit():
			return chosen.Stack, true
		default:
			return chosen.Stack[i:], true
		}
	}
	return chosen.Stack, false
}

func sum(entries []*entry) (count int, weight time.Duration) {
	for _, s := range entries {
		count, weight = count+s.count, weight+s.weight
	}
	return count, weight
}

func filter(entries []*entry, test func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(s *entry) bool { return !test(s) })
}

// prefer returns the entries that pass a test, or all if none does.
func prefer(entries []*entry, test func(*entry) bool) []*entry {
	if passed := filter(entries, test); len(passed) > 0 {
		return passed
	}
	return entries
}

// heaviest returns the entries that share the key with the most weight.
func heaviest[K comparable](entries []*entry, key func(*entry) K) []*entry {
	weights := map[K]time.Duration{}
	var best K
	for _, s := range entries {
		k := key(s)
		weights[k] += s.weight
		if weights[k] > weights[best] {
			best = k
		}
	}
	return filter(entries, func(s *entry) bool { return key(s) == best })
}

package libuv

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/libuv/code"
	"github.com/loopscope/loopscope/probes/stack"
)

// run is uv_run, with each of its calls placed in a phase.
type run struct {
	calls []call
	// exits are its return instructions.
	exits []uint64
}

// call is a call that uv_run makes on behalf of a phase.
type call struct {
	address, next uint64
	phase         instrument.Phase
	// after is the landmark phase that comes before it.
	after instrument.Phase
	// landmark says that the call is a whole phase, with the loop as its argument. The pending and
	// closing phases have no such call: compilers inline them.
	landmark bool
}

// phaseSet has a bit for each phase. That of NoPhase stands for the entry to uv_run.
type phaseSet uint8

func only(phase instrument.Phase) phaseSet { return 1 << phase }

// landmark tells the function that runs a phase by the fields of the loop that it uses.
func landmark(f code.Function, growth int64) instrument.Phase {
	switch {
	case f.Uses(loopBackendFD, loopWatcherQueue, loopTime+growth):
		return instrument.Poll
	case !f.Has(code.Dispatch):
	case f.Uses(loopTimerHeap + growth):
		return instrument.Timers
	case f.Uses(loopIdleHandles + growth):
		return instrument.Idle
	case f.Uses(loopPrepareHandles + growth):
		return instrument.Prepare
	case f.Uses(loopCheckHandles + growth):
		return instrument.Check
	}
	return instrument.NoPhase
}

// analyzeRun finds the five landmarks, and places every other call by those that lead to it.
// The order of addresses says nothing, since compilers move blocks about.
func analyzeRun(t *text) (*run, error) {
	f, err := t.named("uv_run")
	if err != nil {
		return nil, err
	}
	landmarks := findLandmarks(t, f)
	if landmarks == nil {
		return nil, errors.New("its phases are inlined into uv_run")
	}
	// The call before that of the timers reads the clock.
	var clock uint64
	for _, in := range f[:slices.Index(landmarks, instrument.Timers)] {
		if in.Flow == code.Call {
			clock = in.Target
		}
	}

	behind := lastLandmarks(f, landmarks)
	// Pending callbacks run before the idle phase and again after the poll, by the same means.
	runsPending := func(target uint64) bool {
		for i, in := range f {
			if in.Flow == code.Call && in.Target == target && behind[i]&only(instrument.Timers) != 0 {
				return true
			}
		}
		return false
	}
	var r run
	for i, in := range f {
		c := call{address: in.Address, next: in.Next, phase: landmarks[i], landmark: landmarks[i] != instrument.NoPhase}
		switch {
		case in.Flow == code.Return:
			r.exits = append(r.exits, in.Address)
		case c.landmark, in.Flow != code.Call && in.Flow != code.Dispatch, in.Flow == code.Call && in.Target == clock:
		case behind[i] == only(instrument.Check):
			c.phase = instrument.Closing
		case behind[i]&(only(instrument.Timers)|only(instrument.Poll)) != 0 && (in.Flow == code.Dispatch || runsPending(in.Target)):
			c.phase = instrument.Pending
		}
		if c.phase != instrument.NoPhase {
			c.after = instrument.Phase(bits.TrailingZeros8(uint8(behind[i]&^only(instrument.NoPhase))) % 8)
			r.calls = append(r.calls, c)
		}
	}
	return &r, nil
}

// findLandmarks returns the landmark that each instruction is, or nil unless all five are there.
func findLandmarks(t *text, f code.Function) []instrument.Phase {
	for _, growth := range mutexGrowths {
		landmarks, found := make([]instrument.Phase, len(f)), only(instrument.NoPhase)
		for i, in := range f {
			if in.Flow == code.Call {
				landmarks[i] = landmark(t.at(in.Target), growth)
				found |= only(landmarks[i])
			}
		}
		if found == ^(only(instrument.Pending) | only(instrument.Closing)) {
			return landmarks
		}
	}
	return nil
}

// lastLandmarks returns, for each instruction, the landmarks that can be the last before it.
func lastLandmarks(f code.Function, landmarks []instrument.Phase) []phaseSet {
	behind, successors := make([]phaseSet, len(f)), f.Successors()
	behind[0] = only(instrument.NoPhase)
	for due := []int{0}; len(due) > 0; due = due[1:] {
		i := due[0]
		passed := behind[i]
		if landmarks[i] != instrument.NoPhase {
			passed = only(landmarks[i])
		}
		for _, next := range successors[i] {
			if behind[next]&passed != passed {
				behind[next] |= passed
				due = append(due, next)
			}
		}
	}
	return behind
}

// PhaseAt returns the phase of the call in uv_run that returns to an address.
func (b *Build) PhaseAt(returnAddress uint64) instrument.Phase {
	if b.run != nil {
		for _, c := range b.run.calls {
			if c.next == returnAddress {
				return c.phase
			}
		}
	}
	return instrument.NoPhase
}

// PhaseOf returns the phase that a stack is in. Of nested loops it goes by the outermost, which
// is the one that is held up.
func PhaseOf(frames []stack.NativeFrame) instrument.Phase {
	for _, f := range slices.Backward(frames) {
		if f.Symbol == "uv_run" {
			return buildOf(f.Module.File).PhaseAt(f.Address)
		}
	}
	return instrument.NoPhase
}

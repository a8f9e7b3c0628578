package decode

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// run is uv_run, divided into phases.
type run struct {
	// phases has the phase of each call, by its return address.
	phases map[uint64]instrument.Phase
	// marks are the instructions that show a phase to have begun, and exits those that return.
	marks []mark
	exits []uint64
}

type mark struct {
	address uint64
	// after is the landmark that comes before it.
	phase, after instrument.Phase
	// takesLoop says that it is a call with the loop as its first argument.
	takesLoop bool
}

// phaseSet has a bit for each phase. That of NoPhase stands for the entry to uv_run.
type phaseSet uint8

func only(phase instrument.Phase) phaseSet { return 1 << phase }

// analyzeRun finds the landmarks, and places every other call by those that lead to it. The order
// of addresses says nothing, since compilers move blocks about.
func analyzeRun(t *text) (*run, error) {
	f, err := t.named("uv_run")
	if err != nil {
		return nil, err
	}
	for _, growth := range mutexGrowths {
		if c := newControlFlow(t, f, growth); c.complete() {
			return c.divide(t), nil
		}
	}
	return nil, errors.New("the phases cannot be told apart in uv_run")
}

func (c *controlFlow) divide(t *text) *run {
	behind := c.lastLandmarks()
	// The call before that of the timers reads the clock.
	var clock uint64
	for _, in := range c.code[:slices.Index(c.landmarks, instrument.Timers)] {
		if in.Flow == code.Call {
			clock = in.Target
		}
	}
	// Pending callbacks run before the idle phase and again after the poll, by the same means.
	runsPending := map[uint64]bool{}
	for i, in := range c.code {
		if in.Flow == code.Call && behind[i]&only(instrument.Timers) != 0 {
			runsPending[in.Target] = true
		}
	}

	r := &run{phases: map[uint64]instrument.Phase{}}
	for i, in := range c.code {
		last := instrument.Phase(bits.TrailingZeros8(uint8(behind[i]&^only(instrument.NoPhase))) % 8)
		m := mark{address: in.Address, phase: c.landmarks[i], after: min(last, instrument.Check)}
		switch {
		case in.Flow == code.Return:
			r.exits = append(r.exits, in.Address)
		case m.phase != instrument.NoPhase:
			m.takesLoop = in.Flow == code.Call
		case in.Flow != code.Call && in.Flow != code.Dispatch, in.Flow == code.Call && in.Target == clock:
		case last == instrument.Closing:
			m.phase = instrument.Closing
		case (last == instrument.Timers || last == instrument.Poll) && (in.Flow == code.Dispatch || runsPending[in.Target]):
			m.phase = instrument.Pending
		case in.Flow == code.Dispatch: // a callback of a landmark that is inlined
			r.phases[in.Next] = last
		}
		if m.phase != instrument.NoPhase {
			r.phases[in.Next] = m.phase
			// What is not in this file, such as a failed assertion's handler, runs no callback.
			if in.Flow != code.Call || t.at(in.Target) != nil {
				r.marks = append(r.marks, m)
			}
		}
	}
	return r
}

// PhaseAt returns the phase of the call in uv_run that returns to an address.
func (b *Build) PhaseAt(returnAddress uint64) instrument.Phase {
	if b.run == nil {
		return instrument.NoPhase
	}
	return b.run.phases[returnAddress]
}

// PhaseOf returns the phase that a stack is in. Of nested loops it goes by the outermost, which
// is the one that is held up.
func PhaseOf(frames []unwind.NativeFrame) instrument.Phase {
	for _, f := range slices.Backward(frames) {
		if f.Symbol == "uv_run" {
			return buildOf(f.Module.File).PhaseAt(f.Address)
		}
	}
	return instrument.NoPhase
}

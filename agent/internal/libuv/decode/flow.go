package decode

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/instrument"
)

// controlFlow is the control flow of uv_run with its landmarks: the instructions that begin the timers, idle,
// prepare, poll and check phases. Each is known by the fields of the loop that it uses, so no
// symbol is needed. The pending and closing phases lie between them.
type controlFlow struct {
	code       code.Function
	successors [][]int
	landmarks  []instrument.Phase
	// growth is one of mutexGrowths.
	growth int64
}

// handleLists are the phases that run a list of handles, with where the loop keeps each.
var handleLists = []struct {
	phase instrument.Phase
	field int64
}{{instrument.Idle, loopIdleHandles}, {instrument.Prepare, loopPrepareHandles}, {instrument.Check, loopCheckHandles}}

func newControlFlow(t *text, f code.Function, growth int64) *controlFlow {
	c := &controlFlow{code: f, successors: f.Successors(), landmarks: make([]instrument.Phase, len(f)), growth: growth}
	for i, in := range f {
		if in.Flow == code.Call {
			c.landmarks[i] = c.phaseRunBy(t.at(in.Target))
		}
	}
	// Link-time optimization inlines the lists' phases.
	for _, list := range handleLists {
		if !slices.Contains(c.landmarks, list.phase) {
			for i := range f {
				if c.reads(i, list.field) && c.takesList(i, list.field, 0) {
					c.landmarks[i] = list.phase
				}
			}
		}
	}
	return c
}

func (c *controlFlow) phaseRunBy(callee code.Function) instrument.Phase {
	switch {
	case callee.Uses(loopBackendFD, loopWatcherQueue, loopTime+c.growth):
		return instrument.Poll
	case !callee.Has(code.Dispatch):
		return instrument.NoPhase
	case callee.Uses(loopTimerHeap + c.growth):
		return instrument.Timers
	}
	for _, list := range handleLists {
		if callee.Uses(list.field + c.growth) {
			return list.phase
		}
	}
	return instrument.NoPhase
}

func (c *controlFlow) reads(i int, field int64) bool {
	return c.code[i].Reads && slices.Contains(c.code[i].Fields, field+c.growth)
}

// takesList reports whether a look at a list's head soon leads to its tail. That tells running
// the list from asking whether it is empty.
func (c *controlFlow) takesList(i int, field int64, steps int) bool {
	const soon = 8
	return steps < soon && c.code[i].Flow != code.Switch && slices.ContainsFunc(c.successors[i], func(next int) bool {
		return c.reads(next, field+8) || !c.reads(next, field) && c.takesList(next, field, steps+1)
	})
}

func (c *controlFlow) complete() bool {
	found := only(instrument.NoPhase) | only(instrument.Pending) | only(instrument.Closing)
	for _, phase := range c.landmarks {
		found |= only(phase)
	}
	return found == ^phaseSet(0)
}

// lastLandmarks returns, for each instruction, the landmarks that can be the last before it.
// The closing phase counts as one, from where the check phase is seen to be over.
func (c *controlFlow) lastLandmarks() []phaseSet {
	behind := make([]phaseSet, len(c.code))
	behind[0] = only(instrument.NoPhase)
	for due := []int{0}; len(due) > 0; due = due[1:] {
		i := due[0]
		passed := behind[i]
		if c.landmarks[i] != instrument.NoPhase {
			passed = only(c.landmarks[i])
		}
		if passed&only(instrument.Check) != 0 && (c.reads(i, loopClosingHandles) || c.code[i].Flow == code.Call) {
			passed = passed&^only(instrument.Check) | only(instrument.Closing)
		}
		for _, next := range c.successors[i] {
			if behind[next]&passed != passed {
				behind[next] |= passed
				due = append(due, next)
			}
		}
	}
	return behind
}

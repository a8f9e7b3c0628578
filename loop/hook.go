package loop

import (
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/ring"
)

// Hook calls a function once in every iteration, in the idle, prepare or check phase. The hooks of
// a phase run newest first; one that is started during its own phase waits for the next iteration.
// A hook that is stopped holds nothing and needs no Close.
type Hook struct {
	handle
	fn    func()
	phase *pass[Hook]
	link  ring.Link[Hook]
}

// NewIdle returns a stopped hook for the idle phase. While one is active, the loop never waits.
func (l *Loop) NewIdle(fn func()) *Hook { return l.newHook(record.Idle, &l.idle, fn) }

// NewPrepare returns a stopped hook that runs just before the poll.
func (l *Loop) NewPrepare(fn func()) *Hook { return l.newHook(record.Prepare, &l.prepare, fn) }

// NewCheck returns a stopped hook that runs just after the poll.
func (l *Loop) NewCheck(fn func()) *Hook { return l.newHook(record.Check, &l.check, fn) }

func (l *Loop) newHook(kind record.Kind, phase *pass[Hook], fn func()) *Hook {
	h := &Hook{handle: handle{loop: l, kind: kind}, fn: fn, phase: phase}
	h.link.Owner = h
	return h
}

// Start starts the hook, unless it is active.
func (h *Hook) Start() error {
	if err := h.usable("start"); err != nil || h.active {
		return err
	}
	if h.fn == nil {
		return h.fail("start", errNoCallback)
	}
	h.phase.list.PushFront(&h.link)
	h.setActive(true)
	return nil
}

// Stop stops the hook, even if its turn in this iteration is still to come.
func (h *Hook) Stop() {
	h.link.Remove()
	h.setActive(false)
}

// Close stops the hook for good.
func (h *Hook) Close() {
	h.Stop()
	h.beginClose()
}

func (h *Hook) String() string {
	if h.fn == nil {
		return h.describe("with no callback")
	}
	return h.describe(calling(h.fn))
}

func (l *Loop) runHooks(phase instrument.Phase, hooks *pass[Hook]) {
	if hooks.empty() {
		return
	}
	l.meter.Begin(phase)
	hooks.begin()
	for h := hooks.unvisited.Front(); h != nil; h = hooks.unvisited.Front() {
		hooks.list.PushBack(&h.link)
		h.call(meter.PC(h.fn))
		h.fn()
	}
	l.meter.End()
}

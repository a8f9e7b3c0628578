package unwind

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

const maxDepth = 32 << 10

// walk is the work on one sample.
type walk struct {
	thread  *Thread
	process *Process
	space   *space
	// interpreter is nil if the process has none, and calls also if its frames cannot be read.
	interpreter *interpreter
	calls       Calls

	snapshot capture.Snapshot
	memory   target.Memory
	heap     *target.View
	steps    []step
	// redZone is a guess at the words below the stack pointer, and leaps counts the guesses made.
	redZone uint64
	leaps   int
}

// step is one frame before it is named: a machine's, or a call that an interpreter keeps off the stack.
type step struct {
	pc, sp, fp uint64
	// interrupted says that pc is the next instruction, not a return address.
	interrupted bool
	// state is a digest of the registers that the frame keeps across calls.
	state uint64

	// module, address and site are set for code in a file.
	module  *Module
	address uint64
	site    *object.Site

	// call is an interpreter's call's place among [Calls.Anchors], counting from one.
	call int
}

var walks = sync.Pool{New: func() any {
	w := &walk{}
	w.heap = target.NewView(&w.memory)
	return w
}}

// recycle wipes the target's bytes.
func (w *walk) recycle() {
	clear(w.snapshot.Stack[:cap(w.snapshot.Stack)])
	clear(w.steps)
	w.heap.Reset()
	*w = walk{snapshot: capture.Snapshot{Stack: w.snapshot.Stack}, heap: w.heap, steps: w.steps[:0]}
	walks.Put(w)
}

// Word reads the stack: its top as it was captured, and the rest, which changes seldom, as it is now.
func (w *walk) Word(addr uint64) (uint64, bool) {
	top, _ := w.snapshot.Registers.Get(capture.Arch.SP)
	if taken := w.snapshot.Stack; addr >= top && len(taken) >= 8 && addr-top <= uint64(len(taken)-8) {
		return binary.LittleEndian.Uint64(taken[addr-top:]), true
	}
	if addr < top && top-addr <= 4096 && !w.snapshot.Blocked {
		// A running thread has long overwritten what lay below its stack pointer.
		return w.redZone, w.redZone != 0
	}
	var word [8]byte
	ok := w.heap.Read(addr, word[:])
	return binary.LittleEndian.Uint64(word[:]), ok
}

func (w *walk) Heap() *target.View { return w.heap }
func (w *walk) Arch() *cfi.Arch    { return capture.Arch }

func (w *walk) ThreadID() (id int, main bool) { return w.thread.ownID(), w.thread.tid == w.process.pid }

func (w *walk) CodeAt(pc uint64) Code {
	r := w.space.find(pc)
	if r == nil || r.module == nil && !r.executable {
		return Native
	}
	s := step{pc: pc, interrupted: true}
	if w.resolve(&s, r) != nil {
		return Native
	}
	return w.codeOf(&s)
}

// codeOf relies on an interpreter's built-in code being the part of its file that has no unwind rules.
func (w *walk) codeOf(s *step) Code {
	switch {
	case !w.compiles():
		return Native
	case s.module == nil:
		return Compiled
	case s.module == w.interpreter.module && s.site.Row == nil:
		return Builtin
	}
	return Native
}

// resolve looks up a step's pc in the file that backs its region, if one does.
func (w *walk) resolve(s *step, r *region) error {
	if r.module == nil {
		return nil
	}
	if err := r.module.load(); err != nil {
		return fmt.Errorf("%s cannot be read: %w", path.Base(r.module.Path), err)
	}
	start, ok := r.module.CodeAddress(r.offset)
	if !ok {
		return fmt.Errorf("%s is mapped where it has no code", path.Base(r.module.Path))
	}
	s.module, s.address = r.module, start+s.pc-r.start
	if n := len(w.steps); n > 1 && !s.interrupted && w.steps[n-1].pc == s.pc && !w.steps[n-1].interrupted {
		s.site = w.steps[n-1].site // recursion
	} else if s.interrupted {
		s.site = s.module.Site(s.address)
	} else {
		s.site = s.module.Site(s.address - 1)
	}
	if err := s.site.RulesError; err != nil {
		return fmt.Errorf("%s cannot be unwound: %w", path.Base(r.module.Path), err)
	}
	return nil
}

// unwind fills steps with the machine's frames. It returns why it stopped short, if it did.
func (w *walk) unwind() error {
	sp, _ := w.snapshot.Registers.Get(capture.Arch.SP)
	return w.climb(step{sp: sp, interrupted: true}, w.snapshot.Registers)
}

func (w *walk) climb(s step, regs cfi.Registers) error {
	arch := capture.Arch
	for len(w.steps) < maxDepth {
		s.pc = regs.PC
		r := w.space.find(s.pc)
		if r == nil || !r.executable {
			w.space = w.process.current(true)
			r = w.space.find(s.pc)
		}
		if r == nil || !r.executable && !w.compiles() {
			return cmp.Or(w.space.limit, errors.New("the stack leads to an address that is not code"))
		}
		if err := w.resolve(&s, r); err != nil {
			return err
		}
		var row *cfi.Row
		if s.site != nil {
			row = s.site.Row
		}
		if _, known := regs.Get(arch.FP); !known && row != nil {
			w.recoverFramePointer(&s, &regs)
		}
		s.fp, _ = regs.Get(arch.FP)
		for _, column := range arch.Preserved {
			value, _ := regs.Get(column)
			s.state = Mix(s.state, value)
		}
		w.steps = append(w.steps, s)

		var err error
		switch golang := s.module != nil && row == nil && s.module.IsGo(); {
		case row != nil:
			if err = row.Step(arch, &regs, w); errors.Is(err, cfi.ErrRegister) && len(w.steps) == 1 && w.guessRedZone(s, regs) {
				return nil
			}
		case golang && s.fp == 0, len(w.steps) > 1 && w.startedThread(&w.steps[len(w.steps)-2], &s):
			return nil
		case !golang && w.codeOf(&s) == Native && w.leap(s.sp):
			return nil
		default:
			err = cfi.StepByFramePointer(arch, &regs, w)
		}
		if errors.Is(err, cfi.ErrOutermost) || err == nil && row != nil && regs.PC == 0 {
			return nil
		}
		caller := step{interrupted: row != nil && row.Signal, sp: s.fp + 16}
		if sp, ok := regs.Get(arch.SP); ok {
			caller.sp = sp
		}
		// Only a leaf that takes no room, or a handler on a stack of its own, may fail to climb.
		if err == nil && caller.sp <= s.sp && !s.interrupted && !caller.interrupted {
			err = errors.New("the stack does not lead outwards")
		}
		if err != nil {
			return fmt.Errorf("no caller found for %s: %w", s.label(), err)
		}
		s = caller
	}
	return errors.New("the stack is too deep to follow to its end")
}

// startedThread reports whether a C library without unwind rules made a call to start a thread.
// It knows main, and an interpreter's own threads.
func (w *walk) startedThread(callee, caller *step) bool {
	if callee.site == nil || caller.site == nil || caller.site.Row != nil {
		return false
	}
	if in := w.interpreter; in != nil && in.ThreadStart != "" && strings.HasPrefix(callee.site.Symbol, in.ThreadStart) {
		return true
	}
	return callee.site.Symbol == "main"
}

// Mix adds a value to a digest.
func Mix(digest, value uint64) uint64 { return (digest ^ value ^ digest>>29) * 0x9e3779b97f4a7c15 }

// interleave puts each call that is kept off the stack before the machine frame that runs it.
func (w *walk) interleave() {
	if !w.callsOffStack() {
		return
	}
	machine := slices.Clone(w.steps)
	w.steps = w.steps[:0]
	for i, anchor := range w.calls.Anchors() {
		for len(machine) > 0 && (anchor == 0 || machine[min(1, len(machine)-1)].sp <= anchor) {
			w.steps, machine = append(w.steps, machine[0]), machine[1:]
		}
		w.steps = append(w.steps, step{call: i + 1})
	}
	w.steps = append(w.steps, machine...)
}

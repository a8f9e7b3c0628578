package cpython

import (
	"errors"
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

const (
	maxThreads = 512
	maxFrames  = 16 << 10
)

// ErrTorn says that a thread's frames changed while they were read.
var ErrTorn = errors.New("the Python frames changed while they were read")

// Frame is a Python call.
type Frame struct {
	// Anchor is an address in the machine frame of the interpreter that runs the call.
	Anchor uint64
	// Coroutine tells one coroutine or generator from another, and is zero for a plain call.
	// Self does the same for the call's first argument.
	Coroutine, Self uint64

	code, instruction uint64
}

// Stack is a thread's Python calls, innermost first.
type Stack struct {
	Frames []Frame
	// Collecting says that some thread of the interpreter is collecting garbage.
	Collecting bool
}

// Stack reads the calls of a thread, given its id as the process knows it. A thread that runs
// no Python has none. One with too many gives its innermost, and an error.
func (r *Reader) Stack(mem *target.View, tid int, main bool) (Stack, error) {
	budget := maxThreads // counts interpreters too, since either list may be a cycle
	for interpreter := mem.U64(r.runtime + r.interpreters); interpreter != 0 && budget > 0; budget-- {
		for thread := mem.U64(interpreter + r.interpreterThreads); thread != 0 && budget > 0; budget-- {
			next := mem.U64(thread + threadNext)
			// After a fork, early releases of 3.11 leave the parent's id in the main thread, the list's last.
			forkedMain := main && next == 0 && r.minor == 11
			if forkedMain || mem.U64(thread+r.threadID) == uint64(tid) {
				if frames, err := r.frames(mem, thread); len(frames) > 0 || err != nil {
					return Stack{frames, r.isCollecting(mem, interpreter+r.collector)}, err
				}
			}
			thread = next
		}
		interpreter = mem.U64(interpreter + r.interpreterNext)
	}
	if budget <= 0 {
		return Stack{}, fmt.Errorf("the process is over the limit of %d Python threads", maxThreads)
	}
	return Stack{}, nil
}

func (r *Reader) isCollecting(mem *target.View, state uint64) bool {
	// Where the state's place is not published, it proves itself by a pointer to its own first list.
	const firstList, firstListPointer = 24, 96
	return mem.U32(state+r.collecting) == 1 && (r.minor >= 13 || mem.U64(state+firstListPointer) == state+firstList)
}

// frames reads the calls of a PyThreadState. It gives [ErrTorn] unless each has a live code object and an anchor.
func (r *Reader) frames(mem *target.View, thread uint64) (frames []Frame, err error) {
	const (
		ownedByGenerator, ownedByInterpreter = 1, 3
		// In 3.11 a flag marks the first frame of each interpreter, and its _PyCFrames are a chain.
		frameIsEntry, cframePrevious = 68, 16
	)
	cframe := mem.U64(thread + r.threadFrame)
	frame := cframe
	if r.minor < 13 {
		frame = mem.U64(cframe + r.cframeCurrent)
	}
	anchored := 0
	anchor := func(addr uint64) {
		for ; anchored < len(frames); anchored++ {
			frames[anchored].Anchor = addr
		}
	}
	var checkpoint uint64 // Brent's cycle detection: stale frames can make a cycle
	for n := 0; frame != 0; n, frame = n+1, mem.U64(frame+r.framePrevious) {
		if n == maxFrames {
			return frames, fmt.Errorf("the stack is over the limit of %d Python frames", maxFrames)
		}
		if frame == checkpoint {
			return nil, ErrTorn
		}
		if n&(n-1) == 0 {
			checkpoint = frame
		}
		owner := mem.U8(frame + r.frameOwner)
		if r.minor > 11 && owner >= ownedByInterpreter { // a marker on the C stack
			anchor(frame)
			continue
		}
		const tags = 3
		f := Frame{code: mem.U64(frame+r.frameCode) &^ tags, Self: mem.U64(frame+r.frameLocal) &^ tags}
		// Until 3.12 a frame that has not started points one instruction before its first.
		f.instruction = (mem.U64(frame+frameInstruction) + 2 - f.code - r.codeInstructions) / 2
		if mem.U64(f.code+objectType) != r.codeType || f.instruction > mem.U64(f.code+objectSize) {
			return nil, ErrTorn
		}
		f.instruction = max(f.instruction, 1) - 1
		if owner == ownedByGenerator {
			f.Coroutine = frame
		}
		frames = append(frames, f)
		if r.minor == 11 && mem.U8(frame+frameIsEntry) != 0 {
			anchor(cframe)
			cframe = mem.U64(cframe + cframePrevious)
		}
	}
	if anchored < len(frames) {
		return nil, ErrTorn
	}
	return frames, nil
}

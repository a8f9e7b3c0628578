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
	budget := maxThreads
	interpreter := mem.U64(r.runtime + r.interpreters)
	for ; interpreter != 0 && budget > 0; interpreter, budget = mem.U64(interpreter+r.interpreterNext), budget-1 {
		for thread := mem.U64(interpreter + r.interpreterThreads); thread != 0 && budget > 0; budget-- {
			next := mem.U64(thread + threadNext)
			// After a fork, early releases of 3.11 leave the parent's id in the main thread, the list's last.
			if mem.U64(thread+r.threadID) == uint64(tid) || main && next == 0 && r.minor == 11 {
				if frames, err := r.frames(mem, thread); len(frames) > 0 || err != nil {
					return Stack{frames, r.isCollecting(mem, interpreter+r.collector)}, err
				}
			}
			thread = next
		}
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

func (r *Reader) frames(mem *target.View, thread uint64) (frames []Frame, err error) {
	const (
		ownedByGenerator, ownedByInterpreter = 1, 3
		// In 3.11 a flag marks the first frame of each interpreter, and its records are a chain.
		frameIsEntry, recordPrevious = 68, 16
	)
	record := mem.U64(thread + r.threadFrame)
	frame := record
	if r.minor < 13 {
		frame = mem.U64(record + r.recordFrame)
	}
	anchored := 0
	anchor := func(addr uint64) {
		for ; anchored < len(frames); anchored++ {
			frames[anchored].Anchor = addr
		}
	}
	var milestone uint64 // met again only in a cycle, which stale frames can make
	for n := 0; frame != 0; n, frame = n+1, mem.U64(frame+r.framePrevious) {
		if n == maxFrames {
			return frames, fmt.Errorf("the stack is over the limit of %d Python frames", maxFrames)
		}
		if frame == milestone {
			return nil, ErrTorn
		}
		if n&(n-1) == 0 {
			milestone = frame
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
			anchor(record)
			record = mem.U64(record + recordPrevious)
		}
	}
	if anchored < len(frames) {
		return nil, ErrTorn
	}
	return frames, nil
}

package v8

import (
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/instrument"
)

// Receiver returns the address of a frame's `this`, which tells one call from another, or zero
// if it is no JavaScript frame.
func Receiver(t unwind.Machine, f unwind.Call) uint64 {
	if marker, _ := t.Word(f.FP - frameMarker); !value(marker).isObject() {
		return 0
	}
	this, _ := t.Word(f.FP + frameReceiver)
	return this
}

// Frames appends the JavaScript calls in a machine frame, innermost first. Many have none.
// It reports false if there is one that cannot be read.
func (s *Stack) Frames(frames []instrument.Frame, f unwind.Call) ([]instrument.Frame, bool) {
	h, t := s.heap, s.thread
	if h.exhausted() {
		return frames, false
	}
	slot := func(below uint64) value {
		word, _ := t.Word(f.FP - below)
		return value(word)
	}
	if f.Interrupted != nil && f.FP-frameFunction < f.SP {
		return frames, true // still being built
	}
	if marker := slot(frameMarker); !marker.isObject() {
		switch uint64(marker) >> 1 {
		case h.regexpFrame:
			frames = append(frames, instrument.Frame{Function: "(regular expression)"})
		case h.wasmFrame:
			frames = append(frames, instrument.Frame{Function: "(WebAssembly)"})
		}
		return frames, true
	}

	// The function's own type goes unchecked: the old copy of one just moved has none, and still serves.
	shared := h.as(h.field(slot(frameFunction), h.functionShared), h.sharedType)
	bytecode := h.as(slot(frameBytecode), h.bytecodeType)

	if shared == 0 && bytecode == 0 && t.CodeAt(f.PC) == unwind.Builtin {
		return frames, true // hand-written assembly
	}

	calls := []call{{shared: shared}}
	for _, pc := range ownerPCs(t, f) {
		if t.CodeAt(pc) == unwind.Builtin {
			if offset := slot(frameOffset); bytecode != 0 && offset.isSmi() {
				calls[0].position = h.interpreterPosition(t.Arch(), f, bytecode, offset.smi())
				break
			}
		} else if found := h.compiledCalls(pc, shared, bytecode); found != nil {
			calls = found
			break
		}
	}
	for _, c := range calls {
		if c.shared == 0 {
			return frames, false
		}
		frames = s.appendCall(frames, c)
	}
	return frames, true
}

// ownerPCs lists the addresses at which the owner of a frame may stand. Running code need not
// own the frame: stubs make none, and functions have none as they enter and leave. Then the
// owner stands at a return address near the top of the stack.
func ownerPCs(t unwind.Machine, f unwind.Call) []uint64 {
	if f.Interrupted == nil {
		return []uint64{f.PC - 1}
	}
	var pcs []uint64
	if t.CodeAt(f.PC) == unwind.Compiled {
		pcs = append(pcs, f.PC)
	}
	link, _ := f.Interrupted.Get(t.Arch().Link)
	const depth = 8
	for addr := f.SP; addr < min(f.SP+8*depth, f.FP) && t.CodeAt(link) == unwind.Native; addr += 8 {
		link, _ = t.Word(addr)
	}
	if t.CodeAt(link) != unwind.Native {
		pcs = append(pcs, link-1)
	}
	return append(pcs, f.PC)
}

// interpreterPosition finds the position of an interpreter's frame, given the offset that it last saved.
func (h heap) interpreterPosition(arch *cfi.Arch, f unwind.Call, bytecode value, offset int) position {
	header := int(h.bytecodeData) - 1
	if f.Interrupted != nil {
		// The saved offset is that of the last call. A handler has the present one in a register.
		arrayRegister, offsetRegister := 12, 9
		if arch == cfi.ARM64 {
			arrayRegister, offsetRegister = 20, 19
		}
		array, _ := f.Interrupted.Get(arrayRegister)
		now, _ := f.Interrupted.Get(offsetRegister)
		if value(array) == bytecode && now-uint64(header) < uint64(h.length(bytecode)) {
			offset = int(now)
		}
	}
	return h.bytecodePosition(bytecode, offset-header)
}

// compiledCalls returns the calls at pc, or nil if the code there is not the frame's.
func (h heap) compiledCalls(pc uint64, shared, bytecode value) []call {
	code, start := h.codeAround(pc)
	if code == 0 {
		return nil
	}
	deopt, table := h.field(code, h.codeDeopt), h.field(code, h.codePositions)
	const kindMask = 15
	switch kind := uint64(h.U8(code.at(h.codeFlags)) & kindMask); {
	case kind == h.baselineKind && bytecode != 0 && deopt == bytecode:
		instructions := h.table(bytecode.at(h.bytecodeData), h.length(bytecode))
		if offset, ok := h.baselineOffset(h.byteArray(table), instructions, int(pc-start)); ok {
			return []call{{shared, h.bytecodePosition(bytecode, offset)}}
		}
	case kind > h.baselineKind:
		owner := h.unwrap(h.element(deopt, h.deoptShared))
		if owner == 0 || shared != 0 && owner != shared {
			return nil
		}
		p := h.positionAt(h.byteArray(table), int(pc-start))
		if kind == h.baselineKind+1 { // Maglev
			var reach uint64
			if p == 0 { // with no position of its own, a nearby one will do
				reach = 128
			}
			if calls := h.maglevCalls(code, deopt, start, pc+1, reach); calls != nil {
				return calls
			}
		}
		return h.inlinedCalls(deopt, owner, p)
	}
	return nil
}

// codeAround finds the Code whose instructions hold pc, and where they start. A function does
// not lead to code that is on-stack-replaced or has been discarded, so it searches back from pc
// for the instructions' header, which with its Code makes a pair that point at each other.
func (h heap) codeAround(pc uint64) (code value, start uint64) {
	const alignment, maxSize = 32, 1 << 20
	for start = pc &^ (alignment - 1); pc-start < maxSize && start > alignment && !h.exhausted(); start -= alignment {
		stream := value(start-h.streamBody) + 1
		if !h.field(stream, 0).isObject() {
			continue
		}
		code = h.field(stream, streamCode)
		if h.field(code, codeStream) == stream && uint64(h.field(code, codeStart)) == start {
			return h.as(code, h.codeType), start
		}
	}
	return 0, 0
}

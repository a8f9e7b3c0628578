package stack

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/loopscope/loopscope/probes/stack/capture"
	"github.com/loopscope/loopscope/probes/stack/cfi"
)

// recoverFramePointer works out the frame pointer of a blocked thread on a kernel that gives only
// its stack pointer, when no inner frame has saved it. The function's prologue says how far apart
// the two are at least; the frame record is the first one from there that leads to code.
func (w *walk) recoverFramePointer(s *step, regs *cfi.Registers) {
	since, ok := s.site.Row.FramePointerSince(capture.Arch)
	var code [128]byte
	if !ok || capture.Arch != cfi.AMD64 || s.module.Read(since, code[:]) != nil {
		return
	}
	const pushedArguments = 16
	lowest := s.sp + frameSize(code[:])
	for fp := lowest; fp <= lowest+8*pushedArguments; fp += 8 {
		pc, _ := w.Word(fp + 8)
		if r := w.space.find(pc); fp%16 == 0 && r != nil && r.executable {
			regs.Set(capture.Arch.FP, fp)
			return
		}
	}
}

// frameSize adds up the room that x86-64 code takes on the stack before it first calls or returns.
func frameSize(code []byte) (size uint64) {
	for {
		instruction, err := x86asm.Decode(code, 64)
		if err != nil {
			return size
		}
		switch amount, constant := instruction.Args[1].(x86asm.Imm); {
		case instruction.Op == x86asm.PUSH:
			size += 8
		case instruction.Op == x86asm.SUB && instruction.Args[0] == x86asm.RSP && constant:
			return size + uint64(amount)
		case instruction.Op == x86asm.CALL || instruction.Op == x86asm.RET || instruction.Op == x86asm.JMP:
			return size
		}
		code = code[instruction.Len:]
	}
}

package unwind

import (
	"encoding/binary"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// A guess looks so far up the stack, and a sample makes so many.
const reach, maxLeaps = 8 << 10, 8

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

// leap crosses x86-64 code that has neither unwind rules nor frame pointers, such as musl. It
// searches the stack for a return address from a call into such code, and believes one only if
// the walk from there reaches the thread's first frame.
func (w *walk) leap(sp uint64) bool {
	depth := len(w.steps)
	for addr := sp; addr < sp+reach && w.leaps < maxLeaps && capture.Arch == cfi.AMD64; addr += 8 {
		pc, _ := w.Word(addr)
		s := step{pc: pc, sp: addr + 8}
		if r := w.space.find(pc); r == nil || r.module == nil || w.place(&s, r) != nil || s.site.Row == nil {
			continue
		}
		if !callsOut(s.module, s.address) {
			continue
		}
		w.leaps++
		regs := cfi.Registers{PC: pc}
		regs.Set(capture.Arch.SP, s.sp)
		if w.climb(s, regs) == nil {
			return true
		}
		w.steps = w.steps[:depth]
	}
	return false
}

// callsOut reports whether a return address follows a call that leaves the file, through its
// table of imports, or that leads to code without unwind rules.
func callsOut(m *Module, returnTo uint64) bool {
	var call [6]byte
	if m.Read(returnTo-6, call[:]) != nil {
		return false
	}
	if call[1] != 0xe8 {
		return call[0] == 0xff && call[1] == 0x15 // call *offset(%rip)
	}
	callee := returnTo + uint64(int32(binary.LittleEndian.Uint32(call[2:])))
	var stub [7]byte
	if m.Read(callee, stub[:]) != nil {
		return false
	}
	const branchTarget, bounds, jump = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25"
	return m.Site(callee).Row == nil || strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(string(stub[:]), branchTarget), bounds), jump)
}

// guessRedZone crosses assembly that keeps its caller's stack pointer just below its own, where
// the kernel's sample does not reach; OpenSSL's SHA-512 does. Such code has a second copy in its
// frame: a word that points up the stack at a return address.
func (w *walk) guessRedZone(s step, regs cfi.Registers) bool {
	if w.redZone != 0 {
		return false
	}
	for addr := s.sp; addr < s.sp+reach && w.leaps < maxLeaps; addr += 8 {
		saved, _ := w.Word(addr)
		if saved <= addr || saved > addr+reach {
			continue
		}
		pc, _ := w.Word(saved)
		if r := w.space.find(pc); r == nil || r.module == nil {
			continue
		}
		w.leaps++
		w.steps, w.redZone = w.steps[:0], saved
		if w.climb(s, regs) == nil {
			return true
		}
	}
	w.steps = append(w.steps[:0], s)
	return false
}

package unwind

import (
	"encoding/binary"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

const (
	// searchSize is how far up the stack a guess looks.
	searchSize = 8 << 10
	// maxGuesses is how many guesses one sample tries.
	maxGuesses = 8
)

// recoverFramePointer works out the frame pointer of a blocked thread on a kernel that gives only
// its stack pointer, when no inner frame has saved it. The function's prologue says how far apart
// the two are at least; the frame record is the first one from there that leads to code.
func (w *walk) recoverFramePointer(s *step, regs *cfi.Registers) {
	since, usesFP := s.site.Row.FramePointerSince(capture.Arch)
	if !usesFP || capture.Arch != cfi.AMD64 {
		return
	}
	var code [128]byte
	if err := s.module.Read(since, code[:]); err != nil {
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
	if capture.Arch != cfi.AMD64 {
		return false
	}
	depth := len(w.steps)
	for addr := sp; addr < sp+searchSize && w.leaps < maxGuesses; addr += 8 {
		pc, _ := w.Word(addr)
		r := w.space.find(pc)
		if r == nil || r.module == nil {
			continue
		}
		s := step{pc: pc, sp: addr + 8}
		if err := w.resolve(&s, r); err != nil || s.site.Row == nil || !callsOut(s.module, s.address) {
			continue
		}
		w.leaps++
		regs := cfi.Registers{PC: pc}
		regs.Set(capture.Arch.SP, s.sp)
		if err := w.climb(s, regs); err == nil {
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
	if err := m.Read(returnTo-6, call[:]); err != nil {
		return false
	}
	const directCall = 0xe8
	if call[1] != directCall {
		return call[0] == 0xff && call[1] == 0x15 // call *offset(%rip)
	}
	callee := returnTo + uint64(int32(binary.LittleEndian.Uint32(call[2:])))
	var stub [7]byte
	if err := m.Read(callee, stub[:]); err != nil {
		return false
	}
	const endbr64, bnd, indirectJump = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25"
	first := strings.TrimPrefix(strings.TrimPrefix(string(stub[:]), endbr64), bnd)
	return strings.HasPrefix(first, indirectJump) || m.Site(callee).Row == nil
}

// guessRedZone crosses assembly that keeps its caller's stack pointer just below its own, where
// the kernel's sample does not reach; OpenSSL's SHA-512 does. Such code has a second copy in its
// frame: a word that points up the stack at a return address.
func (w *walk) guessRedZone(s step, regs cfi.Registers) bool {
	if w.redZone != 0 {
		return false
	}
	for addr := s.sp; addr < s.sp+searchSize && w.leaps < maxGuesses; addr += 8 {
		saved, _ := w.Word(addr)
		if saved <= addr || saved > addr+searchSize {
			continue
		}
		pc, _ := w.Word(saved)
		if r := w.space.find(pc); r == nil || r.module == nil {
			continue
		}
		w.leaps++
		w.steps, w.redZone = w.steps[:0], saved
		if err := w.climb(s, regs); err == nil {
			return true
		}
	}
	w.steps = append(w.steps[:0], s)
	return false
}

package cfi

import (
	"errors"
	"unsafe"
)

// Columns is how many registers are followed, by their DWARF numbers.
const Columns = 33

// Arch names the registers that unwinding depends on.
type Arch struct {
	SP, FP int
	// Link is the register in which a call leaves its return address, or -1 if it is pushed.
	Link int
	// Preserved lists the registers that a call leaves as they were.
	Preserved []int
	// CodeMask strips a return address of its pointer-authentication code.
	CodeMask uint64
}

// The supported architectures.
var (
	AMD64 = &Arch{SP: 7, FP: 6, Link: -1, Preserved: []int{3, 6, 12, 13, 14, 15}, CodeMask: 1<<64 - 1}
	ARM64 = &Arch{SP: 31, FP: 29, Link: 30, Preserved: []int{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29}, CodeMask: 1<<48 - 1}
)

// Registers is what is known of one frame's registers.
type Registers struct {
	PC     uint64
	values [Columns]uint64
	known  uint64
}

// Get returns a register and whether it is known.
func (r *Registers) Get(column int) (uint64, bool) {
	if column < 0 || column >= Columns || r.known&(1<<column) == 0 {
		return 0, false
	}
	return r.values[column], true
}

// Set makes a register known.
func (r *Registers) Set(column int, value uint64) {
	r.values[column] = value
	r.known |= 1 << column
}

// Memory reads a stack.
type Memory interface {
	Word(addr uint64) (uint64, bool)
}

// Why a frame has no caller.
var (
	ErrOutermost = errors.New("outermost frame")
	ErrRegister  = errors.New("a register that unwinding needs is not known")
	ErrStack     = errors.New("the stack cannot be read")
)

// Row holds the rules at one address of the function that spans Start to End.
type Row struct {
	Start, End uint64
	// Signal marks a signal handler's trampoline, whose caller was interrupted, not calling.
	Signal bool

	cfa          rule
	cfaSince     uint64
	returnColumn int
	rules        []rule
}

// Size returns the most bytes that the row holds. It may be nil.
func (row *Row) Size() int {
	if row == nil {
		return 0
	}
	return int(unsafe.Sizeof(*row)) + cap(row.rules)*(int(unsafe.Sizeof(rule{}))+maxExpression)
}

// FramePointerSince reports whether the frame is found through the frame pointer, and if so the
// address of the instruction after the one that set it.
func (row *Row) FramePointerSince(arch *Arch) (uint64, bool) {
	return row.cfaSince, row.cfa.kind == inRegister && row.cfa.register == uint64(arch.FP)
}

// Step replaces regs with the caller's. It leaves them alone if it fails.
func (row *Row) Step(arch *Arch, regs *Registers, mem Memory) error {
	for _, r := range row.rules {
		if r.kind == undefined && int(r.column) == row.returnColumn {
			return ErrOutermost
		}
	}
	if arch.Link < 0 { // there the column is the pc, which the rules of a PLT entry compute with
		regs.Set(row.returnColumn, regs.PC)
	}
	cfa, ok := row.frameAddress(arch, regs, mem)
	if !ok {
		return ErrRegister
	}
	caller, missing := *regs, ErrRegister
	if arch.Link < 0 {
		caller.known &^= 1 << row.returnColumn
	}
	caller.Set(arch.SP, cfa)
	for _, r := range row.rules {
		if value, ok := r.apply(cfa, regs, mem); ok {
			caller.Set(int(r.column), value)
			continue
		}
		// An epilogue's rules still name the slots of registers that it has popped.
		sp, _ := regs.Get(arch.SP)
		popped := r.kind == atOffset && cfa+uint64(r.offset) < sp
		if !popped || int(r.column) == row.returnColumn {
			caller.known &^= 1 << r.column
			missing = ErrStack
		}
	}
	pc, ok := caller.Get(row.returnColumn)
	if !ok {
		return missing
	}
	caller.PC = pc & arch.CodeMask
	*regs = caller
	return nil
}

func (row *Row) frameAddress(arch *Arch, regs *Registers, mem Memory) (uint64, bool) {
	if row.cfa.kind == isExpression {
		return evaluate(row.cfa.expression, regs, mem)
	}
	if cfa, ok := row.cfa.apply(0, regs, mem); ok {
		return cfa, true
	}
	// A step by frame pointer loses arm64's stack pointer. There the frame pointer points at
	// its own saved copy, whose place in the frame the rules give.
	if fp, ok := regs.Get(arch.FP); ok && row.cfa.register == uint64(arch.SP) {
		for _, r := range row.rules {
			if int(r.column) == arch.FP && r.kind == atOffset {
				return fp - uint64(r.offset), true
			}
		}
	}
	return 0, false
}

// apply returns the value that a rule gives, and whether all that it needs is known.
func (r *rule) apply(cfa uint64, regs *Registers, mem Memory) (uint64, bool) {
	switch r.kind {
	case atOffset:
		return mem.Word(cfa + uint64(r.offset))
	case isOffset:
		return cfa + uint64(r.offset), true
	case inRegister:
		value, ok := regs.Get(int(min(r.register, Columns)))
		return value + uint64(r.offset), ok
	case atExpression:
		if addr, ok := evaluate(r.expression, regs, mem, cfa); ok {
			return mem.Word(addr)
		}
	case isExpression:
		return evaluate(r.expression, regs, mem, cfa)
	}
	return 0, false
}

// StepByFramePointer is Step for code that has no rules but keeps a chain of frame records, as
// Go and V8 do.
func StepByFramePointer(arch *Arch, regs *Registers, mem Memory) error {
	fp, ok := regs.Get(arch.FP)
	if !ok {
		return ErrRegister
	}
	next, gotNext := mem.Word(fp)
	pc, gotPC := mem.Word(fp + 8)
	if !gotNext || !gotPC || fp%8 != 0 {
		return ErrStack
	}
	*regs = Registers{PC: pc & arch.CodeMask}
	regs.Set(arch.FP, next)
	if arch.Link < 0 {
		regs.Set(arch.SP, fp+16)
	}
	return nil
}

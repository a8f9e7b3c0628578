// Package code decodes functions of x86-64 and arm64 programs, as far as it takes to see what
// they call, where they branch, and which fields and variables they use.
package code

import (
	"fmt"
	"slices"
)

// Flow is where control goes from an instruction.
type Flow uint8

// The flows.
const (
	Straight Flow = iota
	// Padding does nothing.
	Padding
	// Call calls Target, which is a function or else the linker's slot for one.
	// Target is zero where that is not known.
	Call
	// Dispatch calls through a pointer, as a callback is called.
	Dispatch
	// Jump always goes to Target, and Branch may.
	Jump
	Branch
	// Switch jumps to a computed address.
	Switch
	Return
	Trap
)

// Instruction is one machine instruction.
type Instruction struct {
	Address, Next uint64
	Flow          Flow
	Target        uint64
	// Fields holds the offsets that it adds to a pointer other than the stack's. Reads says that
	// it reads or writes memory there, as against working out an address.
	Fields []int64
	Reads  bool
	// Kept is the register with that pointer, if it is one that x86-64 keeps across calls. It counts
	// from 1 in the order r15, r14, r13, r12, rbp, rbx, as the kernel saves them.
	Kept uint8
	// Global is the fixed address that it names, if any.
	Global uint64
}

// Function is a function's instructions, by address.
type Function []Instruction

// Decode decodes all of a function, for an architecture named as in GOARCH. It fails rather than
// guess where an instruction ends.
func Decode(arch string, address uint64, text []byte) (Function, error) {
	switch arch {
	case "amd64":
		return decodeX86(address, text)
	case "arm64":
		return decodeARM64(address, text)
	}
	return nil, fmt.Errorf("cannot decode %s code", arch)
}

// Index returns the place of the instruction that covers an address, or -1.
func (f Function) Index(address uint64) int {
	return slices.IndexFunc(f, func(in Instruction) bool { return in.Address <= address && address < in.Next })
}

// Has reports whether any instruction has the flow.
func (f Function) Has(flow Flow) bool {
	return slices.ContainsFunc(f, func(in Instruction) bool { return in.Flow == flow })
}

// Uses reports whether the function uses fields at all of the offsets.
func (f Function) Uses(offsets ...int64) bool {
	for _, offset := range offsets {
		if !slices.ContainsFunc(f, func(in Instruction) bool { return slices.Contains(in.Fields, offset) }) {
			return false
		}
	}
	return true
}

// Names reports whether the function names the address.
func (f Function) Names(address uint64) bool {
	return slices.ContainsFunc(f, func(in Instruction) bool { return in.Global == address })
}

// Leads returns the addresses outside the function that it calls, jumps to or names.
func (f Function) Leads() (addresses []uint64) {
	for _, in := range f {
		for _, to := range []uint64{in.Target, in.Global} {
			if to != 0 && (to < f[0].Address || to >= f[len(f)-1].Next) && !slices.Contains(addresses, to) {
				addresses = append(addresses, to)
			}
		}
	}
	return addresses
}

// Successors returns, for each instruction, the places of those that may run next. A switch is
// taken to reach every instruction that nothing else does.
func (f Function) Successors() [][]int {
	next, reached := make([][]int, len(f)), make([]bool, len(f))
	for i, in := range f {
		if in.Flow == Jump || in.Flow == Branch {
			if to := f.Index(in.Target); to >= 0 {
				next[i], reached[to] = append(next[i], to), true
			}
		}
	}
	var cases []int
	for i, in := range f {
		if i > 0 && !reached[i] {
			if in.Flow == Padding {
				continue
			}
			cases = append(cases, i)
		}
		if i+1 < len(f) && in.Flow != Jump && in.Flow < Switch {
			next[i], reached[i+1] = append(next[i], i+1), true
		}
	}
	for i, in := range f {
		if in.Flow == Switch {
			next[i] = cases
		}
	}
	return next
}

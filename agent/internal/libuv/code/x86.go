package code

import (
	"bytes"
	"fmt"
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// endbr64 marks where an indirect jump may land. The decoder does not know it.
var endbr64 = []byte{0xf3, 0x0f, 0x1e, 0xfa}

// leastGlobal is below the address of any program that is linked at a fixed one.
const leastGlobal = 1 << 20

var keptRegisters = []x86asm.Reg{x86asm.R15, x86asm.R14, x86asm.R13, x86asm.R12, x86asm.RBP, x86asm.RBX}

// Stepped reports whether a uprobe on the instruction at the start of text makes the kernel
// single-step it, which takes a second and dearer trap. It emulates only direct branches and
// pushes on x86-64, and all branches on arm64.
func Stepped(arch string, text []byte) bool {
	if arch != "amd64" {
		f, err := decodeARM64(0, text[:min(len(text), 4)])
		return err != nil || f.Has(Straight)
	}
	raw, err := x86asm.Decode(text, 64)
	_, direct := raw.Args[0].(x86asm.Rel)
	return err != nil || !direct && raw.Op != x86asm.PUSH
}

func decodeX86(address uint64, text []byte) (f Function, err error) {
	defer func() {
		if recover() != nil { // the decoder reads past the end of some cut-off instructions
			f, err = nil, fmt.Errorf("malformed instruction at %#x", address)
		}
	}()
	for len(text) > 0 {
		raw := x86asm.Inst{Op: x86asm.NOP, Len: len(endbr64)}
		if !bytes.HasPrefix(text, endbr64) {
			if raw, err = x86asm.Decode(text, 64); err != nil || raw.Op == 0 {
				return nil, fmt.Errorf("unknown instruction at %#x", address)
			}
		}
		in := describeX86(&raw, address)
		f, address, text = append(f, in), in.Next, text[raw.Len:]
	}
	return f, nil
}

func describeX86(raw *x86asm.Inst, address uint64) Instruction {
	in := Instruction{Address: address, Next: address + uint64(raw.Len)}
	if raw.Op == x86asm.NOP || raw.Op == x86asm.XCHG && raw.Args[0] == raw.Args[1] {
		in.Flow = Padding
		return in
	}
	for _, argument := range raw.Args {
		switch a := argument.(type) {
		case x86asm.Rel:
			in.Target = in.Next + uint64(a)
		case x86asm.Mem:
			if offset := int64(int32(a.Disp)); a.Base == x86asm.RIP {
				in.Global = in.Next + uint64(offset)
			} else if a.Base != 0 && a.Base != x86asm.RSP {
				in.Fields, in.Reads = append(in.Fields, offset), raw.Op != x86asm.LEA
				in.Kept = uint8(slices.Index(keptRegisters, a.Base) + 1)
			}
		case x86asm.Imm:
			if a >= leastGlobal && in.Global == 0 {
				in.Global = uint64(a)
			} else if (raw.Op == x86asm.ADD || raw.Op == x86asm.MOV) && raw.Args[0] != x86asm.RSP && !in.Reads {
				in.Fields = append(in.Fields, int64(a))
			}
		}
	}

	switch raw.Op {
	case x86asm.CALL, x86asm.JMP:
		direct, computed := Call, Dispatch
		if raw.Op == x86asm.JMP {
			direct, computed = Jump, Switch
		}
		if in.Global != 0 {
			in.Target, in.Global = in.Global, 0
		}
		if in.Flow = direct; in.Target == 0 {
			in.Flow = computed
		}
	case x86asm.RET:
		in.Flow = Return
	case x86asm.UD2, x86asm.INT, x86asm.HLT:
		in.Flow = Trap
	default:
		if in.Target != 0 {
			in.Flow = Branch
		}
	}
	return in
}

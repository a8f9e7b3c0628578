package code

import (
	"encoding/binary"
	"errors"
)

// word is an A64 instruction. Their fields are read here, since x/arch keeps offsets to itself.
type word uint32

func (w word) is(mask, value word) bool { return w&mask == value }

func (w word) bits(low, count int) int64 { return int64(w>>low) & (1<<count - 1) }

func (w word) signed(low, count int) int64 { return w.bits(low, count) << (64 - count) >> (64 - count) }

const stackPointer = 31

// register is what the instructions so far say of a register. It takes several to name a global,
// or a field that lies far into its structure.
type register struct {
	// address is the fixed address that it holds, and slot the one that it was loaded from.
	address, slot uint64
	// offset is what has been added to the pointer in it.
	offset int64
	// field says that it was loaded from a structure.
	field bool
}

type registers [32]register

// calleeSaved is the first register that a call leaves alone.
const calleeSaved = 19

func decodeARM64(address uint64, text []byte) (Function, error) {
	if len(text)%4 != 0 {
		return nil, errors.New("code is not a whole number of instructions")
	}
	var f Function
	var r registers
	for ; len(text) > 0; address, text = address+4, text[4:] {
		in := Instruction{Address: address, Next: address + 4}
		if w := word(binary.LittleEndian.Uint32(text)); !r.control(w, &in) {
			r.data(w, &in)
		}
		f = append(f, in)
	}
	return f, nil
}

func (r *registers) control(w word, in *Instruction) bool {
	to := func(low, count int) uint64 { return in.Address + uint64(w.signed(low, count)*4) }
	switch through := r[w.bits(5, 5)]; {
	case w.is(0xfc000000, 0x94000000): // bl
		in.Flow, in.Target = Call, to(0, 26)
	case w.is(0xfc000000, 0x14000000): // b
		in.Flow, in.Target = Jump, to(0, 26)
	case w.is(0xff000000, 0x54000000), w.is(0x7e000000, 0x34000000): // b.cond, cbz, cbnz
		in.Flow, in.Target = Branch, to(5, 19)
	case w.is(0x7e000000, 0x36000000): // tbz, tbnz
		in.Flow, in.Target = Branch, to(5, 14)
	case w.is(0xfeff0000, 0xd63f0000) && through.field: // blr
		in.Flow = Dispatch
	case w.is(0xfeff0000, 0xd63f0000):
		in.Flow, in.Target = Call, through.slot
	case w.is(0xfeff0000, 0xd61f0000): // br
		in.Flow = Switch
	case w.is(0xffff0000, 0xd65f0000): // ret, retaa, retab
		in.Flow = Return
	case w.is(0xffe0001f, 0xd4200000), w.is(0xffff0000, 0): // brk, udf
		in.Flow = Trap
	case w.is(0xfffff01f, 0xd503201f): // nop, bti, paciasp and the other hints
		in.Flow = Padding
	default:
		return false
	}
	if in.Flow != Padding && in.Flow != Branch {
		clear(r[:calleeSaved])
	}
	return true
}

func (r *registers) data(w word, in *Instruction) {
	base, result := w.bits(5, 5), w.bits(0, 5)
	scale := w.bits(30, 2)
	if w.is(0x04800000, 0x04800000) { // a whole vector register
		scale = 4
	}
	var offsets []int64
	writes := w.is(1<<26|1<<22, 1<<22) // a load into a general register
	switch in.Reads = true; {
	case w.is(0x3b000000, 0x39000000): // ldr, str
		offsets = []int64{w.bits(10, 12) << scale}
	case w.is(0x3b200000, 0x38000000): // ldur, stur, and those that move their base
		offsets = []int64{w.signed(12, 9)}
	case w.is(0x3a000000, 0x28000000): // ldp, stp
		if scale = 2 + w.bits(31, 1); w.is(1<<26, 1<<26) {
			scale = 2 + w.bits(30, 2)
		}
		offsets = []int64{w.signed(15, 7) << scale, (w.signed(15, 7) + 1) << scale}
	case w.is(0xffc00000, 0x91000000): // add
		offsets, in.Reads, writes = []int64{w.bits(10, 12)}, false, true
	case w.is(0x9f000000, 0x90000000): // adrp
		in.Reads = false
		r[result] = register{address: in.Address&^0xfff + uint64((w.signed(5, 19)<<2|w.bits(29, 2))<<12)}
		return
	default:
		in.Reads, writes = false, w.is(0x1c000000, 0x10000000) || w.is(0x0e000000, 0x0a000000) // arithmetic
	}

	var value register
	switch from := r[base]; {
	case len(offsets) == 0 || base == stackPointer:
	case from.address != 0:
		in.Global = from.address + uint64(offsets[0])
		if value.address = in.Global; in.Reads {
			value = register{slot: in.Global}
		}
	default:
		for _, offset := range offsets {
			in.Fields = append(in.Fields, from.offset+offset)
		}
		if value.offset = in.Fields[0]; in.Reads {
			value = register{field: true}
		}
	}
	if writes {
		r[result] = value
	}
}

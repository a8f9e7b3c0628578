package v8

import (
	"encoding/binary"
	"slices"
)

// Maglev, the middle tier, records few source positions or none. But for every call that it makes
// it records how to rebuild the interpreter's frames, inlined ones included, should the code be
// discarded meanwhile. Those "translations" give the bytecode offsets.

// Indexes into deoptimization data, from that of its inlining positions, and into its entries.
const (
	exitStart, firstEntry                  = 1, 4
	entrySize, translationField, exitField = 3, 1, 2
)

// deoptEntry returns a field of an entry in deoptimization data.
func (h heap) deoptEntry(deopt value, index, field uint64) value {
	return h.element(deopt, h.deoptInlining+firstEntry+entrySize*index+field)
}

// maglevCalls returns the calls at the first place with a translation that is at most reach bytes
// past an address in Maglev code, innermost first, or nil.
func (h heap) maglevCalls(code, deopt value, start, addr, reach uint64) (calls []call) {
	safepoints := start + uint64(h.U32(code.at(h.codeFlags+4))) // they follow the instructions
	index, distance, ok := h.nextCall(safepoints, addr-start, reach)
	if check, found := h.nextCheck(deopt, start, addr, distance); found {
		index = check
	} else if !ok {
		return nil
	}
	at := h.deoptEntry(deopt, index, translationField)
	if !at.isSmi() {
		return nil
	}
	literals := h.element(deopt, h.deoptLiterals)
	operations := h.translation(h.byteArray(h.element(deopt, 0)), at.smi(), true)
	h.reads += len(operations)
	for _, op := range operations {
		const lastInterpretedFrame = 1
		if op.code > lastInterpretedFrame {
			continue
		}
		shared := h.unwrap(h.element(literals, op.operands[1]>>1) &^ weak)
		c := call{shared: shared}
		if bytecode := h.bytecodeOf(shared); bytecode != 0 && op.operands[0]&1 == 0 { // the low bit is the sign
			c.position = h.bytecodePosition(bytecode, int(op.operands[0]>>1))
		}
		if shared == 0 || len(calls) == maxInlined {
			return nil
		}
		calls = slices.Insert(calls, 0, c)
	}
	return calls
}

// bytecodeOf returns the BytecodeArray of a SharedFunctionInfo, or zero.
func (h heap) bytecodeOf(shared value) value {
	const functionData = 8
	data := h.field(shared, functionData)
	if h.instanceType(data) == h.codeType { // baseline code, which holds the bytecode
		data = h.field(data, h.codeDeopt)
	}
	return h.as(data, h.bytecodeType)
}

// nextCheck searches x86-64 code for a check on a value: a conditional jump to one of the exits
// that discard the code. Those have translations too, and are never far apart.
func (h heap) nextCheck(deopt value, start, addr, limit uint64) (index uint64, ok bool) {
	const exitSize, jumpSize = 4, 6
	exits := uint64(h.element(deopt, h.deoptInlining+exitStart).smi())
	for at := addr; at < addr+limit; at++ {
		if h.U16(at)&0xf0ff != 0x800f {
			continue
		}
		exit := at + jumpSize + uint64(int32(h.U32(at+2))) - start
		index = (exit - exits) / exitSize
		if exit >= exits && index < maxTable && h.deoptEntry(deopt, index, exitField) == value(exit<<32) {
			return index, true
		}
	}
	return 0, false
}

// nextCall searches the safepoint table for a return address at or after an offset.
// If there is none within the limit, it returns that as the distance.
func (h heap) nextCall(table, offset, limit uint64) (index, distance uint64, ok bool) {
	const headerSize = 16
	counts := table
	if h.major >= 13 {
		counts += 4
	}
	length, shape := int(h.U32(counts)), int(h.U32(counts+4))
	registersSize, pcSize, indexSize := shape>>1&7, shape>>4&7, shape>>7&7
	if hasDeoptData := shape&1 != 0; !hasDeoptData {
		return 0, limit, false
	}
	number := func(bytes []byte) uint64 {
		var word [8]byte
		copy(word[:], bytes)
		return binary.LittleEndian.Uint64(word[:])
	}
	size := 2*pcSize + indexSize + 1 + registersSize
	for rest := h.table(table+headerSize, length*size); len(rest) > 0; rest = rest[size:] {
		// Once the code is discarded, the call returns to a trampoline. That and the index count from one.
		pc, index, trampoline := number(rest[:pcSize]), number(rest[pcSize:][:indexSize]), number(rest[pcSize+indexSize:][:pcSize])
		if trampoline == offset+1 {
			pc = offset
		}
		if pc-offset <= limit && index > 0 {
			return index - 1, pc - offset, true
		}
	}
	return 0, limit, false
}

// operation is a step of a translation, with its first two operands.
type operation struct {
	code     int
	operands [2]uint64
}

// translation decodes the translation at an index. It may repeat runs of an earlier one's steps.
func (l *layout) translation(table []byte, index int, mayRepeat bool) (ops []operation) {
	const maxOperations = 1 << 14
	if index < 0 || index > len(table) {
		return nil
	}
	var earlier []operation
	for rest := table[index:]; len(rest) > 0 && len(ops) < maxOperations; {
		op := operation{code: int(rest[0])}
		rest = rest[1:]
		if op.code >= len(l.operandCounts) { // repeat so many
			end := len(ops) + op.code - len(l.operandCounts)
			if end > len(earlier) {
				return nil
			}
			ops = append(ops, earlier[len(ops):end]...)
			continue
		}
		for i := range l.operandCounts[op.code] {
			operand, n := binary.Uvarint(rest)
			if n <= 0 {
				return nil
			}
			rest = rest[n:]
			if int(i) < len(op.operands) {
				op.operands[i] = operand
			}
		}
		begins := op.code == l.beginOpcode || op.code == l.beginOpcode+1
		switch {
		case begins != (len(ops) == 0):
			return ops
		case begins && op.operands[0] > 0 && mayRepeat:
			earlier = l.translation(table, index-int(op.operands[0]), false)
		}
		ops = append(ops, op)
	}
	return ops
}

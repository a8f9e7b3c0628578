package v8

import "encoding/binary"

// Maglev, the middle tier, records few source positions or none. But for every call that it makes
// it records how to rebuild the interpreter's frames, inlined ones included, should the code be
// discarded meanwhile. Those "translations" give the bytecode offsets.

// maglevCalls returns the calls at a return address in Maglev code, innermost first, or nil.
func (h heap) maglevCalls(code, deopt value, start, returnTo uint64) (calls []call) {
	index, ok := h.deoptIndex(start+uint64(h.U32(code.at(h.codeFlags+4))), returnTo-start)
	if !ok {
		return nil
	}
	const firstEntry, entrySize, translationField = 4, 3, 1
	at := h.element(deopt, h.deoptInlining+firstEntry+entrySize*index+translationField)
	if !at.isSmall() {
		return nil
	}
	literals := h.element(deopt, h.deoptLiterals)
	for _, op := range h.translation(h.byteArray(h.element(deopt, 0)), at.small(), true) {
		const lastInterpretedFrame = 1
		if op.code > lastInterpretedFrame {
			continue
		}
		shared := h.unwrap(h.element(literals, op.second>>1) &^ weak)
		c := call{shared: shared}
		if bytecode := h.bytecodeOf(shared); bytecode != 0 && op.first&1 == 0 { // the low bit is the sign
			c.position = h.bytecodePosition(bytecode, int(op.first>>1))
		}
		if calls = append([]call{c}, calls...); shared == 0 || len(calls) > maxInlined {
			return nil
		}
	}
	return calls
}

func (h heap) bytecodeOf(shared value) value {
	const functionData = 8
	data := h.field(shared, functionData)
	if h.kind(data) == h.codeType { // baseline code, which holds the bytecode
		data = h.field(data, h.codeDeopt)
	}
	return h.as(data, h.bytecode)
}

// deoptIndex searches the safepoint table, which follows the instructions, for a return address.
func (h heap) deoptIndex(table, offset uint64) (uint64, bool) {
	const headerSize = 16
	counts := table
	if h.major >= 13 {
		counts += 4
	}
	length, shape := int(h.U32(counts)), int(h.U32(counts+4))
	registersSize, pcSize, indexSize := shape>>1&7, shape>>4&7, shape>>7&7
	if hasDeoptData := shape&1 != 0; !hasDeoptData {
		return 0, false
	}
	number := func(bytes []byte) uint64 {
		var word [8]byte
		copy(word[:], bytes)
		return binary.LittleEndian.Uint64(word[:])
	}
	size := 2*pcSize + indexSize + 1 + registersSize
	for rest := h.Bytes(table+headerSize, length*size, maxTable); len(rest) > 0; rest = rest[size:] {
		// Once the code is discarded, the call returns to a trampoline. That and the index count from one.
		pc, index, trampoline := number(rest[:pcSize]), number(rest[pcSize:][:indexSize]), number(rest[pcSize+indexSize:][:pcSize])
		if pc == offset || trampoline == offset+1 {
			return index - 1, index > 0
		}
	}
	return 0, false
}

// operation is a step of a translation, with its first two operands.
type operation struct {
	code          int
	first, second uint64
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
			if rest = rest[n:]; i == 0 {
				op.first = operand
			} else if i == 1 {
				op.second = operand
			}
		}
		begins := op.code == l.beginOpcode || op.code == l.beginOpcode+1
		switch {
		case begins != (len(ops) == 0):
			return ops
		case begins && op.first > 0 && mayRepeat:
			earlier = l.translation(table, index-int(op.first), false)
		}
		ops = append(ops, op)
	}
	return ops
}

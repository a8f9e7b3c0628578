package v8

import "encoding/binary"

// position is V8's SourcePosition: an offset in a script, and which inlined call it is in.
// The zero position is unknown.
type position uint64

// offset returns the character offset in the script, or -1.
func (p position) offset() int {
	if p&1 != 0 { // a place in V8's own sources
		return -1
	}
	return int(p>>1&(1<<30-1)) - 1
}

// inlining returns the index of the inlined call, or -1.
func (p position) inlining() int { return int(p>>31&0xffff) - 1 }

// positionAt finds an offset in code in its source position table, a list of pairs of deltas.
func (l *layout) positionAt(table []byte, target int) position {
	// A step's low bits are flags: that it starts a statement, and since V8 14 a breakpoint.
	flagBits := 1
	if l.major >= 14 {
		flagBits = 2
	}
	var code, source int64
	for {
		step, n := binary.Uvarint(table)
		if n <= 0 {
			break
		}
		delta, m := binary.Varint(table[n:])
		code += int64(step >> flagBits)
		if m <= 0 || code > int64(target) {
			break
		}
		source, table = source+delta, table[n+m:]
	}
	return position(source)
}

// bytecodePosition finds an offset in bytecode. Its table counts from the function's entry, at -1.
func (h heap) bytecodePosition(bytecode value, offset int) position {
	return h.positionAt(h.byteArray(h.field(bytecode, h.bytecodePositions)), offset+1)
}

// baselineOffset turns an offset in baseline code into one in its bytecode. The table holds the
// size of the prologue's machine code, and then that of each bytecode's.
func (l *layout) baselineOffset(table, bytecode []byte, target int) (int, bool) {
	count := len(l.bytecodeSizes) / 3
	for end, offset := uint64(0), -1; ; {
		size, n := binary.Uvarint(table)
		if n <= 0 || offset >= len(bytecode) {
			return 0, false
		}
		end, table = end+size, table[n:]
		if end > uint64(target) {
			return offset, true
		}
		if offset < 0 {
			offset = 0
			continue
		}
		width := 0
		if op := bytecode[offset]; op < 4 && offset+1 < len(bytecode) { // Wide, ExtraWide, and their debug forms
			width, offset = 1+int(op&1), offset+1
		}
		op := int(bytecode[offset])
		if op >= count {
			return 0, false
		}
		offset += int(l.bytecodeSizes[width*count+op])
	}
}

const maxInlined = 32

// call is a place in a function.
type call struct {
	shared value
	position
}

// inlinedCalls expands a position in optimized code into calls, innermost first.
func (h heap) inlinedCalls(deopt, outermost value, p position) (calls []call) {
	const recordSize = 16
	records, literals := h.element(deopt, h.deoptInlining), h.element(deopt, h.deoptLiterals)
	for p.inlining() >= 0 {
		if len(calls) == maxInlined || recordSize*(p.inlining()+1) > h.length(records) {
			return []call{{shared: outermost}}
		}
		record := records.at(arrayData + recordSize*uint64(p.inlining()))
		shared := outermost
		if index := int32(h.U32(record + 8)); index >= 0 {
			shared = h.unwrap(h.element(literals, uint64(index)) &^ weak)
		}
		calls, p = append(calls, call{shared, p}), position(h.U64(record))
	}
	return append(calls, call{outermost, p})
}

// unwrap returns the SharedFunctionInfo that v is or wraps, or zero.
func (h heap) unwrap(v value) value {
	if h.instanceType(v) == h.sharedType {
		return v
	}
	return h.as(h.field(v, wrapperShared), h.sharedType)
}

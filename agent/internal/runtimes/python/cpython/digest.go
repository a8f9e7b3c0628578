package cpython

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// isNameless is true of <lambda>, <genexpr> and their like, of which a file may have many.
func isNameless(function string) bool {
	return strings.HasSuffix(function, ">") && function != "<module>"
}

// codeID digests a code object's constants, its names, and its table of lines, which has columns
// too and counts from the function's first line. The bytecode would not do: CPython rewrites it as it runs.
func (r *Reader) codeID(mem *target.View, code uint64, lineTable []byte) string {
	const mostTable, mostItems = 1024, 16
	parts := slices.Clone(lineTable[:min(len(lineTable), mostTable)])
	for _, field := range []uint64{codeConstants, codeGlobals, codeLocals} {
		tuple := mem.U64(code + field)
		if mem.U64(tuple+objectType) != r.tupleType {
			continue
		}
		for i := range min(mem.U64(tuple+objectSize), mostItems) {
			parts = append(r.appendValue(parts, mem, mem.U64(tuple+r.tupleItems+8*i)), 0)
		}
	}
	return unwind.CodeID(parts)
}

// appendValue appends the start of a string or a number. Other objects hold addresses, which
// differ from run to run.
func (r *Reader) appendValue(parts []byte, mem *target.View, object uint64) []byte {
	const mostText, floatValue, longDigits = 64, 16, 24
	switch mem.U64(object + objectType) {
	case r.longType:
		return binary.LittleEndian.AppendUint32(parts, mem.U32(object+longDigits))
	case r.floatType:
		return binary.LittleEndian.AppendUint64(parts, mem.U64(object+floatValue))
	}
	return append(parts, r.text(mem, object, mostText)...)
}

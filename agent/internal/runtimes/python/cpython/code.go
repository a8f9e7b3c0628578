package cpython

import (
	"encoding/binary"
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

const maxName, maxLineTable = 256, 1 << 20

// Describe names a call, and says why if it has no line. For one of the interpreter's own shims
// it returns the zero frame. The file is as the program gave it, and must be cleaned to be shown.
func (r *Reader) Describe(mem *target.View, f Frame) (frame instrument.Frame, note string) {
	frame.Function = r.text(mem, mem.U64(f.code+codeName), maxName)
	if frame.Function == "" {
		return instrument.Frame{}, ""
	}
	frame.File = r.text(mem, mem.U64(f.code+codeFile), filename.MaxRead+1)
	if frame.File == frame.Function {
		return instrument.Frame{}, ""
	}
	frame.StartLine = max(int(int32(mem.U32(f.code+r.codeFirstLine))), 0)
	frame.Line = frame.StartLine
	if object := mem.U64(f.code + codeLineTable); mem.U64(object+objectType) == r.bytesType {
		table := mem.Bytes(object+bytesData, int(mem.U64(object+objectSize)), maxLineTable)
		if table == nil {
			frame.Line = 0
			return frame, fmt.Sprintf("a Python function's table of lines cannot be read, or is over the limit of %d MiB", maxLineTable>>20)
		}
		frame.Line += lineAt(table, f.instruction)
		if isNameless(frame.Function) {
			frame.CodeID = r.codeID(mem, f.code, table)
		}
	}
	frame.Line = max(frame.Line, 0)
	return frame, ""
}

// text returns a string's first limit characters.
func (r *Reader) text(mem *target.View, addr uint64, limit uint64) string {
	const compact, ascii = 1 << 5, 1 << 6
	state := mem.U8(addr + unicodeState)
	width := int(state >> 2 & 7)
	if mem.U64(addr+objectType) != r.unicodeType || state&compact == 0 || width == 0 || width > 4 {
		return ""
	}
	data := addr + r.compactData
	if state&ascii != 0 {
		data = addr + r.asciiData
	}
	size := width * int(min(mem.U64(addr+objectSize), limit))
	raw := mem.Bytes(data, size, size)
	runes := make([]rune, len(raw)/width)
	for i := range runes {
		var word [4]byte
		copy(word[:width], raw[width*i:])
		runes[i] = rune(binary.LittleEndian.Uint32(word[:]))
	}
	return string(runes)
}

// lineAt returns how far below a function's first line an instruction is. Each entry of the table
// opens with the only byte in it that has its top bit set, which holds a form and a length. An
// instruction that the compiler made up takes the line of the one before.
func lineAt(table []byte, instruction uint64) (line int) {
	var end uint64
	for i, head := range table {
		if head&0x80 == 0 {
			continue
		}
		switch form := int(head >> 3 & 15); form {
		case 10, 11, 12:
			line += form - 10
		case 13, 14:
			line += signedVarint(table[i+1:])
		}
		end += uint64(head&7) + 1
		if end > instruction {
			return line
		}
	}
	return 0
}

// signedVarint reads six bits a byte. The lowest bit of all is the sign.
func signedVarint(data []byte) int {
	var n int
	for i, b := range data[:min(len(data), 6)] {
		n |= int(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if n&1 != 0 {
		return -(n >> 1)
	}
	return n >> 1
}

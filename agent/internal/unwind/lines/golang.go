package lines

import (
	"errors"
	"sort"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// GoTable is the section that holds a Go program's functions and lines.
const GoTable = ".gopclntab"

var errGoVersion = errors.New("its line table is not that of Go 1.18 or later")

// GoCalls returns the line of the code at an offset from runtime.text, or none. As in Go's own
// debug/gosym, inlined code has its own line and the name of the function that it is inlined in.
func (r *Reader) GoCalls(offset uint64) (_ []Call, err error) {
	defer paged.Catch(&err)
	const go118, go120 = 0xfffffff0, 0xfffffff1
	u32 := func(at uint64) uint64 { return r.number(GoTable, at, 4) }
	if magic := u32(0); magic != go118 && magic != go120 {
		return nil, errGoVersion
	}
	// The header is the runtime's pcHeader, and a function is its _func.
	header := func(word uint64) uint64 { return r.number(GoTable, 8+8*word, 8) }
	count, names, units, files, programs, functions := uint32(header(0)), header(3), header(4), header(5), header(6), header(7)
	instructionSize := r.number(GoTable, 6, 1)

	// After the last function comes the address of its end.
	next := sort.Search(int(count)+1, func(i int) bool { return u32(functions+8*uint64(i)) > offset })
	if next == 0 || next > int(count) {
		return nil, nil
	}
	function := functions + u32(functions+8*uint64(next-1)+4)
	entry, name, fileProgram, lineProgram, unit := u32(function), u32(function+4), u32(function+20), u32(function+24), u32(function+32)

	call := Call{Function: r.seek(GoTable, names+name).Text()}
	file := goValue(r.seek(GoTable, programs+fileProgram), offset-entry, instructionSize)
	line := goValue(r.seek(GoTable, programs+lineProgram), offset-entry, instructionSize)
	if file < 0 || line < 0 {
		return []Call{call}, nil
	}
	const noFile = 1<<32 - 1
	if at := u32(units + 4*(unit+uint64(file))); at != noFile {
		call.File, call.Line = r.seek(GoTable, files+at).Text(), int(line)
	}
	return []Call{call}, nil
}

// goValue runs a list of changes of a value and of the pc, and returns the value at an offset in
// the function, or -1.
func goValue(c *paged.Cursor, offset, instructionSize uint64) int32 {
	value := int32(-1)
	for pc := uint64(0); ; {
		change := uint32(c.ULEB())
		if change == 0 && pc != 0 {
			return -1
		}
		value += int32(change>>1) ^ -int32(change&1)
		pc += c.ULEB() * instructionSize
		if offset < pc {
			return value
		}
	}
}

package lines

import (
	"errors"
	"sort"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// GoTable is the section that holds a Go program's functions and lines.
const GoTable = ".gopclntab"

// The number that a table begins with gives the first version of Go that wrote its layout.
const go12, go116, go118, go120 = 0xfffffffb, 0xfffffffa, 0xfffffff0, 0xfffffff1

var errGoVersion = errors.New("its line table is that of an unknown version of Go")

// goHeader is the runtime's pcHeader.
type goHeader struct {
	count uint64
	// index lists each function's address and record, in numbers of width bytes. Addresses count from base.
	index, width, base uint64
	// These are the offsets from which a function's record and its fields count.
	records, names, units, files, programs uint64
}

func (r *Reader) goHeader(text uint64) goHeader {
	word := func(i uint64) uint64 { return r.number(GoTable, 8+8*i, 8) }
	h := goHeader{count: uint64(uint32(word(0))), width: 8}
	first := uint64(2) // the word with which the offsets begin
	switch r.number(GoTable, 0, 4) {
	case go12:
		h.index = 16
		h.units = r.number(GoTable, h.index+16*h.count+8, 4)
		return h
	case go116:
	case go118, go120:
		h.width, h.base, first = 4, text, 3
	default:
		paged.Check(errGoVersion)
	}
	h.names, h.units, h.files, h.programs, h.records = word(first), word(first+1), word(first+2), word(first+3), word(first+4)
	h.index = h.records
	return h
}

// GoCalls returns the line of an address, or none. text is the address of runtime.text. As in Go's own
// debug/gosym, inlined code has its own line and the name of the function that it is inlined in.
func (r *Reader) GoCalls(addr, text uint64) (_ []Call, err error) {
	defer paged.Catch(&err)
	h := r.goHeader(text)
	entry := func(i int) uint64 { return h.base + r.number(GoTable, h.index+2*h.width*uint64(i), h.width) }
	// After the last function comes the address of its end.
	i := sort.Search(int(h.count)+1, func(i int) bool { return entry(i) > addr }) - 1
	if i < 0 || i == int(h.count) {
		return nil, nil
	}

	// The record is the runtime's _func: the address, and then these fields of four bytes.
	const nameField, fileField, lineField, unitField = 0, 4, 5, 7
	record := h.records + r.number(GoTable, h.index+2*h.width*uint64(i)+h.width, h.width)
	field := func(n uint64) uint64 { return r.number(GoTable, record+h.width+4*n, 4) }
	instructionSize := r.number(GoTable, 6, 1)
	call := Call{Function: r.seek(GoTable, h.names+field(nameField)).Text()}
	file := goValue(r.seek(GoTable, h.programs+field(fileField)), addr-entry(i), instructionSize)
	line := goValue(r.seek(GoTable, h.programs+field(lineField)), addr-entry(i), instructionSize)
	if file < 0 || line < 0 {
		return []Call{call}, nil
	}
	files := h.units
	if r.number(GoTable, 0, 4) != go12 { // which has one list of files for all units
		files += 4 * field(unitField)
	}
	const noFile = 1<<32 - 1
	if at := r.number(GoTable, files+4*uint64(file), 4); at != noFile {
		call.File, call.Line = r.seek(GoTable, h.files+at).Text(), int(line)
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

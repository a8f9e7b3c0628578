// Package cfi unwinds machine frames with the call-frame information in an ELF file's .eh_frame.
// It keeps only the file's own index in memory, and decodes a function's rules when asked.
package cfi

import (
	"encoding/binary"
	"errors"
	"io"
	"sort"
)

// ErrNoRules says that no function in the table covers an address.
var ErrNoRules = errors.New("no unwind rules")

// ErrTooMany says that a file has more functions than a table holds.
var ErrTooMany = errors.New("its unwind rules cover over two million functions")

var errMalformed = errors.New("malformed unwind rules")

const (
	maxFunctions = 2 << 20
	maxRecord    = 256 << 10
	headerSize   = 12
)

// Table finds the unwind rules of one file. It does not change, and holds no file. The zero value
// has no rules.
type Table struct {
	base uint64
	// index holds a pair for each function: its start and its record, both relative to base.
	index []byte
}

// NewTable reads the .eh_frame_hdr at addr. Offsets in image are virtual addresses.
func NewTable(image io.ReaderAt, addr uint64) (*Table, error) {
	var header [headerSize]byte
	if _, err := image.ReadAt(header[:], int64(addr)); err != nil {
		return nil, err
	}
	// Every linker writes these encodings: a 4-byte count, and pairs of 4-byte offsets.
	count := binary.LittleEndian.Uint32(header[8:])
	if header[0] != 1 || header[1]&7 != 3 || header[2] != 0x03 || header[3] != 0x3b {
		return nil, errMalformed
	}
	if count > maxFunctions {
		return nil, ErrTooMany
	}
	t := &Table{base: addr, index: make([]byte, 8*count)}
	if _, err := image.ReadAt(t.index, int64(addr+headerSize)); err != nil {
		return nil, err
	}
	return t, nil
}

// ScanTable indexes the .eh_frame at addr itself, for a file that has no index: static programs
// often have none. It stops at the first record that cannot be read.
func ScanTable(image io.ReaderAt, addr, size uint64) *Table {
	t := &Table{base: addr}
	var pairs [][2]int32
	for at := addr; at-addr < size && len(pairs) < maxFunctions; {
		record := readRecord(image, at)
		if len(record.data) == 0 || record.bad {
			break
		}
		if f, ok := readFunction(image, record); ok {
			pairs = append(pairs, [2]int32{int32(f.start - addr), int32(at - addr)})
		}
		at += 4 + uint64(len(record.data))
	}
	sort.Slice(pairs, func(i, j int) bool { return pairs[i][0] < pairs[j][0] })
	t.index, _ = binary.Append(nil, binary.LittleEndian, pairs) // fails only for other types
	return t
}

// Size returns the bytes that the table holds in memory.
func (t *Table) Size() int { return len(t.index) }

func (t *Table) entry(offset int) uint64 {
	return t.base + uint64(int32(binary.LittleEndian.Uint32(t.index[offset:])))
}

// Row returns the rules in force at an address. image is the table's file, or one of the same contents.
func (t *Table) Row(image io.ReaderAt, addr uint64) (*Row, error) {
	i := sort.Search(len(t.index)/8, func(i int) bool { return t.entry(8*i) > addr }) - 1
	if i < 0 {
		return nil, ErrNoRules
	}
	f, ok := readFunction(image, readRecord(image, t.entry(8*i+4)))
	if !ok {
		return nil, errMalformed
	}
	if addr < f.start || addr >= f.end {
		return nil, ErrNoRules
	}
	m := machine{common: f.common, at: f.start, target: addr}
	m.run(&f.prelude)
	m.initial = m.state
	m.run(&f.body)
	if f.prelude.bad || f.body.bad {
		return nil, errMalformed
	}
	return m.row(f.start, f.end), nil
}

// function is an FDE, with its CIE's instructions and its own.
type function struct {
	common
	start, end    uint64
	prelude, body reader
}

func readFunction(image io.ReaderAt, fde reader) (f function, ok bool) {
	at := fde.addr
	back := fde.fixed(4)
	if back == 0 { // a CIE
		return f, false
	}
	f.prelude = readRecord(image, at-back)
	f.common = readCommon(&f.prelude)
	f.start = fde.pointer(f.encoding)
	f.end = f.start + fde.pointer(f.encoding&0x0f)
	if f.augmented {
		fde.take(fde.uleb())
	}
	f.body = fde
	return f, !f.prelude.bad && !fde.bad
}

// readRecord returns the body of the length-prefixed record at addr.
func readRecord(image io.ReaderAt, addr uint64) reader {
	var prefix [4]byte
	_, err := image.ReadAt(prefix[:], int64(addr))
	size := binary.LittleEndian.Uint32(prefix[:])
	if err != nil || size > maxRecord {
		return reader{bad: true}
	}
	body := make([]byte, size)
	_, err = image.ReadAt(body, int64(addr+4))
	return reader{data: body, addr: addr + 4, bad: err != nil}
}

// common is what a group of functions share: a CIE.
type common struct {
	codeAlign         uint64
	dataAlign         int64
	returnColumn      uint64
	encoding          byte
	augmented, signal bool
}

// readCommon leaves r at the CIE's initial instructions.
func readCommon(r *reader) (c common) {
	id, version := r.fixed(4), r.byte()
	var augmentation []byte
	for b := r.byte(); b != 0; b = r.byte() {
		augmentation = append(augmentation, b)
	}
	c.codeAlign, c.dataAlign = r.uleb(), r.sleb()
	if version == 1 {
		c.returnColumn = r.fixed(1)
	} else {
		c.returnColumn = r.uleb()
	}
	c.augmented = len(augmentation) > 0
	if id != 0 || c.returnColumn >= Columns || c.augmented && augmentation[0] != 'z' {
		r.fail()
	}
	if !c.augmented {
		return c
	}
	data := reader{data: r.take(r.uleb())}
	for _, letter := range augmentation[1:] {
		switch letter {
		case 'R':
			c.encoding = data.byte()
		case 'P':
			data.pointer(data.byte())
		case 'L':
			data.byte()
		case 'S':
			c.signal = true
		}
	}
	return c
}

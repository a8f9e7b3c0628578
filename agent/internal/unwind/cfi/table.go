// Package cfi unwinds machine frames with the call-frame information in an ELF file's .eh_frame.
// It keeps only the file's own index in memory, and decodes a function's rules when asked.
package cfi

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// Why there is no table, or no row.
var (
	ErrNoRules = errors.New("no unwind rules")
	ErrTooMany = errors.New("its unwind rules cover over two million functions")
)

const maxFunctions = 2 << 20

// Image is a file whose offsets are its virtual addresses.
type Image interface {
	io.ReaderAt
	// Spend is told of the steps of decoding, and ends it with an error.
	Spend(steps int) error
}

func section(image Image, pageSize uint64) *paged.Section {
	return paged.NewSection(".eh_frame", image, math.MaxInt64, pageSize, &paged.Meter{Spend: image.Spend})
}

// Table finds the unwind rules of one file. It does not change, and holds no file. The zero value
// has no rules.
type Table struct {
	base uint64
	// index holds two int32 for each function, in order: its start and its FDE, both relative to base.
	index []byte
}

// NewTable reads the .eh_frame_hdr at addr.
func NewTable(image Image, addr uint64) (_ Table, err error) {
	defer paged.Catch(&err)
	c := section(image, paged.SmallPage).From(addr)
	version, frameEncoding, countEncoding, indexEncoding := c.Byte(), c.Byte(), c.Byte(), c.Byte()
	// Every linker writes these encodings: a 4-byte pointer and count, and pairs of 4-byte offsets.
	if version != 1 || frameEncoding&7 != 3 || countEncoding != 0x03 || indexEncoding != 0x3b {
		c.Malformed()
	}
	c.Skip(4)
	count := c.Fixed(4)
	if count > maxFunctions {
		return Table{}, ErrTooMany
	}
	t := Table{base: addr, index: make([]byte, 8*count)}
	_, err = image.ReadAt(t.index, int64(c.At))
	paged.Check(err)
	return t, nil
}

// ScanTable indexes the .eh_frame at addr itself, for a file that has no index: static programs
// often have none. With an error, it returns the functions before the one that caused it.
func ScanTable(image Image, addr, size uint64) (t Table, err error) {
	var pairs [][2]int32
	defer func() {
		slices.SortFunc(pairs, func(a, b [2]int32) int { return cmp.Compare(a[0], b[0]) })
		t.base = addr
		t.index, _ = binary.Append(nil, binary.LittleEndian, pairs) // fails only for other types
	}()
	defer paged.Catch(&err)
	records, cies := section(image, paged.LargePage), section(image, paged.LargePage) // each with a page of its own
	for at := addr; at-addr < size; {
		c := records.From(at)
		length := c.Fixed(4)
		if length == 0 {
			break
		}
		if len(pairs) == maxFunctions {
			return t, ErrTooMany
		}
		if isFDE := c.Fixed(4) != 0; isFDE {
			f := readFDE(records.From(at), cies)
			pairs = append(pairs, [2]int32{int32(f.start - addr), int32(at - addr)})
		}
		at += 4 + length
	}
	return t, nil
}

// Size returns the bytes that the table holds in memory.
func (t Table) Size() int { return len(t.index) }

func (t Table) addressAt(offset int) uint64 {
	return t.base + uint64(int32(binary.LittleEndian.Uint32(t.index[offset:])))
}

// Row returns the rules in force at an address. image is the table's file, or one of the same contents.
func (t Table) Row(image Image, addr uint64) (_ *Row, err error) {
	defer paged.Catch(&err)
	i := sort.Search(len(t.index)/8, func(i int) bool { return t.addressAt(8*i) > addr }) - 1
	if i < 0 {
		return nil, ErrNoRules
	}
	c, cies := section(image, paged.SmallPage).From(t.addressAt(8*i+4)), section(image, paged.SmallPage)
	f := readFDE(c, cies)
	if addr < f.start || addr >= f.end {
		return nil, ErrNoRules
	}
	m := machine{cie: f.cie, at: f.start, target: addr}
	m.run(cies.From(f.cie.instructions), f.cie.recordEnd)
	m.initial = m.state
	m.run(c, f.recordEnd)
	return m.row(f.start, f.end), nil
}

// fde is a frame description entry: the record of the function from start to end.
type fde struct {
	cie                   cie
	start, end, recordEnd uint64
}

// readFDE leaves c at the function's instructions.
func readFDE(c *paged.Cursor, cies *paged.Section) (f fde) {
	length := c.Fixed(4)
	body := c.At
	f.recordEnd = body + length
	f.cie = readCIE(cies.From(body - c.Fixed(4)))
	f.start = readPointer(c, f.cie.encoding)
	f.end = f.start + readPointer(c, f.cie.encoding&0x0f)
	if f.cie.augmented {
		c.Skip(c.ULEB())
	}
	return f
}

// cie is a common information entry: what a group of functions share.
type cie struct {
	codeAlign         uint64
	dataAlign         int64
	returnColumn      uint64
	encoding          byte
	augmented, signal bool
	// The instructions that run before each function's own lie between these addresses.
	instructions, recordEnd uint64
}

func readCIE(c *paged.Cursor) (e cie) {
	length := c.Fixed(4)
	e.recordEnd = c.At + length
	id, version, augmentation := c.Fixed(4), c.Byte(), c.Text()
	e.codeAlign, e.dataAlign = c.ULEB(), c.SLEB()
	if version == 1 {
		e.returnColumn = c.Fixed(1)
	} else {
		e.returnColumn = c.ULEB()
	}
	augmentation, e.augmented = strings.CutPrefix(augmentation, "z")
	if id != 0 || e.returnColumn >= Columns || !e.augmented && augmentation != "" {
		c.Malformed()
	}
	var dataSize uint64
	if e.augmented {
		dataSize = c.ULEB()
	}
	e.instructions = c.At + dataSize
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			e.encoding = c.Byte()
		case 'P': // the personality routine
			readPointer(c, c.Byte())
		case 'L': // the encoding of the language's own data
			c.Byte()
		case 'S':
			e.signal = true
		}
	}
	return e
}

// readPointer reads a value in one of the DW_EH_PE encodings.
func readPointer(c *paged.Cursor, encoding byte) (value uint64) {
	if pcRelative := encoding&0x70 == 0x10; pcRelative {
		value = c.At
	}
	switch format := encoding & 0x0f; format {
	case 0:
		value += c.Fixed(8)
	case 1:
		value += c.ULEB()
	case 2, 3, 4:
		value += c.Fixed(1 << (format - 1))
	case 9:
		value += uint64(c.SLEB())
	case 10, 11, 12:
		value += uint64(c.Signed(1 << (format - 9)))
	default:
		c.Malformed()
	}
	return value
}

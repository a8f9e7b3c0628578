// Package paged decodes DWARF's numbers and strings from an untrusted file, a page at a time, and
// pays for every byte.
//
// A cursor returns no errors, so that a parser reads like the format that it parses. It panics
// instead, and every entry to a parser must defer [Catch].
package paged

import (
	"errors"
	"fmt"
	"io"
)

type failure struct{ error }

// Check ends the parsing with err, unless that is nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Catch stores the error that ended the parsing, if one did. It must be deferred.
func Catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		panic(caught)
	}
}

// A section is read in large pages to go through it, or in small ones to look at one record.
const LargePage, SmallPage = 4096, 256

// Meter counts a parser's work in steps, of which one decodes a byte.
type Meter struct {
	// Spend is told of the steps in batches, and ends the parsing with an error.
	Spend  func(steps int) error
	unpaid int
}

// Charge counts steps.
func (m *Meter) Charge(steps int) {
	m.unpaid += steps
	if m.unpaid >= LargePage {
		m.pay()
	}
}

func (m *Meter) pay() {
	steps := m.unpaid
	m.unpaid = 0
	Check(m.Spend(steps))
}

// Section is a part of a file, with the page of it that was read last. It is not safe for concurrent use.
type Section struct {
	Name string
	Size uint64
	*Meter
	source    io.ReaderAt
	page      []byte
	pageStart uint64
}

// NewSection returns the first size bytes of source as a Section. It reads nothing yet.
func NewSection(name string, source io.ReaderAt, size, pageSize uint64, meter *Meter) *Section {
	return &Section{Name: name, Size: size, Meter: meter, source: source, page: make([]byte, 0, min(size, pageSize))}
}

// Malformed ends the parsing.
func (s *Section) Malformed() { Check(fmt.Errorf("%s is malformed", s.Name)) }

func (s *Section) load(offset uint64) {
	if offset >= s.Size {
		s.Malformed()
	}
	s.pageStart = offset - offset%uint64(cap(s.page))
	n, err := s.source.ReadAt(s.page[:cap(s.page)], int64(s.pageStart))
	s.page = s.page[:n]
	if !errors.Is(err, io.EOF) {
		Check(err)
	}
	if offset-s.pageStart >= uint64(n) {
		s.Malformed()
	}
}

// Cursor decodes a section from the offset At on. It ends the parsing at the section's end.
type Cursor struct {
	*Section
	At uint64
}

// From returns a cursor at an offset.
func (s *Section) From(offset uint64) *Cursor { return &Cursor{s, offset} }

// Skip moves past n bytes.
func (c *Cursor) Skip(n uint64) { c.At += n }

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	c.Charge(1)
	if c.At-c.pageStart >= uint64(len(c.page)) {
		c.load(c.At)
	}
	c.At++
	return c.page[c.At-1-c.pageStart]
}

// Fixed reads a little-endian number of so many bytes.
func (c *Cursor) Fixed(size uint64) (value uint64) {
	for i := range size {
		value |= uint64(c.Byte()) << (8 * i)
	}
	return value
}

// Signed is Fixed for a number with a sign.
func (c *Cursor) Signed(size uint64) int64 { return extendSign(c.Fixed(size), 8*size) }

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() (value uint64) {
	for shift := 0; ; shift += 7 {
		b := c.Byte()
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	start := c.At
	value := c.ULEB()
	return extendSign(value, 7*(c.At-start))
}

func extendSign(value, bits uint64) int64 {
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

// SkipText moves past a NUL-terminated string, and returns its length.
func (c *Cursor) SkipText() (length uint64) {
	for c.Byte() != 0 {
		length++
	}
	return length
}

// Text reads a NUL-terminated string of up to 64 KiB.
func (c *Cursor) Text() string {
	var text []byte
	for b := c.Byte(); b != 0; b = c.Byte() {
		if len(text) == 64<<10 {
			Check(fmt.Errorf("a name in %s is over 64 KiB", c.Name))
		}
		text = append(text, b)
	}
	return string(text)
}

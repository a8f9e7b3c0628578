// Package lines finds the source line of an address, in DWARF or in Go's own table.
//
// The tables are untrusted. debug/dwarf and debug/gosym allocate whatever a table claims and cannot
// be interrupted, so this package reads them itself: a page at a time, keeping only what a stack
// needs, and paying for every byte. A [Reader] stops as soon as a payment is refused.
package lines

import (
	"errors"
	"fmt"
	"io"
)

// Call is a line in a function. Names are as the table has them, and need not be valid text.
type Call struct {
	Function, File string
	Line           int
}

// Reader reads the tables of one file. It is not safe for concurrent use.
type Reader struct {
	open     func(section string) (*io.SectionReader, error)
	spend    func(steps int) error
	unpaid   int
	sections map[string]*section
	abbrevs  abbrevTable
	// attributes is the room for those of the entry that was read last.
	attributes []attribute
}

// NewReader returns a Reader of the sections that open gives; one that the file lacks must be
// empty. spend is told of the work done, at about one step for each byte, and ends it with an error.
func NewReader(open func(section string) (*io.SectionReader, error), spend func(steps int) error) *Reader {
	return &Reader{open: open, spend: spend, sections: map[string]*section{}}
}

// failure is the panic that leaves a parser. Every exported method turns it into an error with catch.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		panic(caught)
	}
}

const pageSize = 4096

func (r *Reader) charge(steps int) {
	r.unpaid += steps
	if r.unpaid >= pageSize {
		r.pay()
	}
}

func (r *Reader) pay() {
	steps := r.unpaid
	r.unpaid = 0
	check(r.spend(steps))
}

// section holds the page of a section that was read last.
type section struct {
	reader    *Reader
	name      string
	source    *io.SectionReader
	page      []byte
	pageStart uint64
}

func (s *section) size() uint64 { return uint64(s.source.Size()) }

func (s *section) malformed() { check(fmt.Errorf("%s is malformed", s.name)) }

func (s *section) load(offset uint64) {
	if offset >= s.size() {
		s.malformed()
	}
	s.pageStart = offset &^ (pageSize - 1)
	n, err := s.source.ReadAt(s.page[:pageSize], int64(s.pageStart))
	s.page = s.page[:n]
	if !errors.Is(err, io.EOF) {
		check(err)
	}
	if offset-s.pageStart >= uint64(n) {
		s.malformed()
	}
}

// cursor decodes a section from an offset on. It fails at the section's end.
type cursor struct {
	*section
	at uint64
}

func (r *Reader) seek(name string, offset uint64) cursor {
	s := r.sections[name]
	if s == nil {
		source, err := r.open(name)
		check(err)
		s = &section{reader: r, name: name, source: source, page: make([]byte, 0, pageSize)}
		r.sections[name] = s
	}
	return cursor{s, offset}
}

func (c *cursor) byte() byte {
	c.reader.charge(1)
	if c.at-c.pageStart >= uint64(len(c.page)) {
		c.load(c.at)
	}
	c.at++
	return c.page[c.at-1-c.pageStart]
}

// fixed reads a little-endian number of so many bytes.
func (c *cursor) fixed(size uint64) (value uint64) {
	for i := range size {
		value |= uint64(c.byte()) << (8 * i)
	}
	return value
}

func (c *cursor) uleb() (value uint64) {
	for shift := 0; ; shift += 7 {
		b := c.byte()
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
}

func (c *cursor) sleb() int64 {
	start := c.at
	value := c.uleb()
	unused := 64 - min(7*(c.at-start), 64)
	return int64(value<<unused) >> unused
}

func (c *cursor) skip(n uint64) { c.at += n }

// skipText moves past a NUL-terminated string, and returns its length.
func (c *cursor) skipText() (length uint64) {
	for c.byte() != 0 {
		length++
	}
	return length
}

const maxText = 64 << 10

var errLongText = errors.New("a name in its line tables is over 64 KiB")

// text returns the whole NUL-terminated string at the cursor.
func (c cursor) text() string {
	var text []byte
	for b := c.byte(); b != 0; b = c.byte() {
		if len(text) == maxText {
			check(errLongText)
		}
		text = append(text, b)
	}
	return string(text)
}

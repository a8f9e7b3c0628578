// Package lines finds the source line of an address, in DWARF or in Go's own table.
//
// The tables are untrusted. debug/dwarf and debug/gosym allocate whatever a table claims and cannot
// be interrupted, so this package reads them itself: a page at a time, keeping only what a stack
// needs, and paying for every byte. A [Reader] stops as soon as a payment is refused.
package lines

import (
	"io"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// Call is a line in a function. Names are as the table has them, and need not be valid text.
type Call struct {
	Function, File string
	Line           int
}

// Reader reads the tables of one file. It is not safe for concurrent use.
type Reader struct {
	open     func(section string) (*io.SectionReader, error)
	meter    paged.Meter
	sections map[string]*paged.Section
	abbrevs  abbrevTable
	// attributes is the room for those of the entry that was read last.
	attributes []attribute
}

// NewReader returns a Reader of the sections that open gives; one that the file lacks must be
// empty. spend is told of the work done, at about one step for each byte, and ends it with an error.
func NewReader(open func(section string) (*io.SectionReader, error), spend func(steps int) error) *Reader {
	return &Reader{open: open, meter: paged.Meter{Spend: spend}, sections: map[string]*paged.Section{}}
}

// seek returns a cursor at an offset in a section.
func (r *Reader) seek(name string, offset uint64) *paged.Cursor {
	section := r.sections[name]
	if section == nil {
		source, err := r.open(name)
		paged.Check(err)
		section = paged.NewSection(name, source, uint64(source.Size()), paged.LargePage, &r.meter)
		r.sections[name] = section
	}
	return section.From(offset)
}

// number reads a number of so many bytes from a section.
func (r *Reader) number(section string, offset, size uint64) uint64 {
	return r.seek(section, offset).Fixed(size)
}

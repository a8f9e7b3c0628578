package lines

import (
	"debug/dwarf"
	"errors"
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// The forms of DWARF's values that are not plain numbers, or whose size is not fixed.
const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formStrpSup       = 0x1d
	formLineStrp      = 0x1f
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formStrx1         = 0x25
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx4        = 0x2c
	formGNUAddrIndex  = 0x1f01
	formGNUStrIndex   = 0x1f02
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21
)

// fixedSizes holds the size of each form that is a number of fixed size.
var fixedSizes = [...]uint64{
	0x0b: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1e: 16, 0x0c: 1, // data and flag
	0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x1c: 4, 0x20: 8, 0x24: 8, // references
	0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4, // strx
	0x29: 1, 0x2a: 2, 0x2b: 3, 0x2c: 4, // addrx
}

// value is a number, or says where a string, an address or an entry is. Its form is zero if it is absent.
type value struct{ form, number uint64 }

func (v value) isAddressIndex() bool {
	return v.form == formAddrx || v.form >= formAddrx1 && v.form <= formAddrx4
}

// encoding is what a header says of the data after it.
type encoding struct{ version, offsetSize, addressSize uint64 }

// readHeader reads the length and the version that a unit or a line table begins with.
func readHeader(c *paged.Cursor) (e encoding, end uint64) {
	length := c.Fixed(4)
	e.offsetSize = 4
	if length == 0xffffffff {
		length, e.offsetSize = c.Fixed(8), 8
	}
	if length > c.Size-c.At {
		c.Malformed()
	}
	end = c.At + length
	e.version = c.Fixed(2)
	if e.version < 2 || e.version > 5 {
		paged.Check(fmt.Errorf("%s has the unknown version %d", c.Name, e.version))
	}
	return e, end
}

// readValue reads a value of a form. That of an inline string is its offset.
func readValue(c *paged.Cursor, form uint64, e encoding) value {
	for form == formIndirect {
		form = c.ULEB()
	}
	v := value{form: form}
	switch form {
	case formFlagPresent:
	case formAddr:
		v.number = c.Fixed(e.addressSize)
	case formStrp, formLineStrp, formSecOffset, formStrpSup, formGNURefAlt, formGNUStrpAlt:
		v.number = c.Fixed(e.offsetSize)
	case formRefAddr:
		if e.version == 2 {
			e.offsetSize = e.addressSize
		}
		v.number = c.Fixed(e.offsetSize)
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex:
		v.number = c.ULEB()
	case formSdata:
		v.number = uint64(c.SLEB())
	case formString:
		v.number = c.At
		c.SkipText()
	case formBlock, formExprloc:
		c.Skip(c.ULEB())
	case formBlock1:
		c.Skip(c.Fixed(1))
	case formBlock2:
		c.Skip(c.Fixed(2))
	case formBlock4:
		c.Skip(c.Fixed(4))
	default:
		if form >= uint64(len(fixedSizes)) || fixedSizes[form] == 0 {
			paged.Check(fmt.Errorf("%s has the unknown form %#x", c.Name, form))
		}
		v.number = c.Fixed(fixedSizes[form])
	}
	return v
}

type attribute struct {
	name dwarf.Attr
	value
}

// entry is a debugging information entry. Its tag is zero if it ends a list of children.
type entry struct {
	tag        dwarf.Tag
	parent     bool
	attributes []attribute
}

func (e entry) get(name dwarf.Attr) value {
	for _, a := range e.attributes {
		if a.name == name {
			return a.value
		}
	}
	return value{}
}

// abbrevTable holds the abbreviations at one offset: entries whose values have only their forms.
type abbrevTable struct {
	offset     uint64
	byCode     map[uint64]entry
	attributes []attribute
}

// maxAbbrevs bounds the abbreviations of one table and their attributes, counted together.
const maxAbbrevs = 1 << 16

var errManyAbbrevs = errors.New("a table in .debug_abbrev has over 65,536 items")

// loadAbbrevs replaces the Reader's table, unless it is the one at offset already.
func (r *Reader) loadAbbrevs(offset uint64) {
	if r.abbrevs.byCode != nil && r.abbrevs.offset == offset {
		return
	}
	t := abbrevTable{offset: offset, byCode: map[uint64]entry{}, attributes: r.abbrevs.attributes[:0]}
	r.abbrevs = abbrevTable{}
	c := r.seek(".debug_abbrev", offset)
	for code := c.ULEB(); code != 0; code = c.ULEB() {
		const stepsToStore = 16
		r.meter.Charge(stepsToStore)
		abbrev, first := entry{tag: dwarf.Tag(c.ULEB()), parent: c.Byte() != 0}, len(t.attributes)
		for {
			if len(t.byCode)+len(t.attributes) > maxAbbrevs {
				paged.Check(errManyAbbrevs)
			}
			a := attribute{dwarf.Attr(c.ULEB()), value{form: c.ULEB()}}
			if a.form == 0 {
				break
			}
			if a.form == formImplicitConst {
				a.number = uint64(c.SLEB())
			}
			t.attributes = append(t.attributes, a)
		}
		abbrev.attributes = t.attributes[first:]
		t.byCode[code] = abbrev
	}
	r.abbrevs = t
}

// entry reads an entry of a unit. Its attributes are valid until the next entry is read.
func (r *Reader) entry(c *paged.Cursor, u *unit) entry {
	r.loadAbbrevs(u.abbrevOffset)
	code := c.ULEB()
	if code == 0 {
		return entry{}
	}
	e, known := r.abbrevs.byCode[code]
	if !known {
		c.Malformed()
	}
	r.meter.Charge(1 + len(e.attributes)) // some forms take no bytes
	r.attributes = append(r.attributes[:0], e.attributes...)
	e.attributes = r.attributes
	for i, a := range e.attributes {
		if a.form != formImplicitConst {
			e.attributes[i].value = readValue(c, a.form, u.encoding)
		}
	}
	return e
}

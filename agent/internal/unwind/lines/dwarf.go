package lines

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"slices"
	"unsafe"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// span is a range of addresses, and the offset of the unit, function or sequence that covers it.
type span struct{ low, high, offset uint64 }

const (
	maxSpans   = 1 << 20
	maxInlined = 32
)

var errManySpans = errors.New("its DWARF has over a million units or ranges of addresses")

type spans []span

// add leaves out code that the linker has discarded, which it puts at address zero.
func (s *spans) add(low, high, offset uint64) {
	if low == 0 || low >= high {
		return
	}
	if len(*s) == maxSpans {
		paged.Check(errManySpans)
	}
	if len(*s) == cap(*s) {
		*s = slices.Grow(*s, min(len(*s), maxSpans-len(*s))) // doubling leaves less garbage than append would
	}
	*s = append(*s, span{low, high, offset})
}

func (s spans) size() int { return cap(s) * int(unsafe.Sizeof(span{})) }

// find returns the offset of the first span that covers an address.
func (s spans) find(addr uint64) (offset uint64, found bool) {
	for _, candidate := range s {
		if candidate.low <= addr && addr < candidate.high {
			return candidate.offset, true
		}
	}
	return 0, false
}

// Index says which unit of a file's DWARF covers which addresses. It does not change, and holds no file.
type Index struct {
	code spans
	// units holds the extent of each unit in .debug_info, counted from one.
	units spans
}

// Size returns the bytes that the index holds.
func (x *Index) Size() int { return x.code.size() + x.units.size() }

// Index reads the first entry of every unit. With an error, it returns the part that it has read.
func (r *Reader) Index() (x *Index, err error) {
	defer paged.Catch(&err)
	x = &Index{}
	for offset, size := uint64(0), r.seek(".debug_info", 0).Size; offset < size; {
		if r.number(".debug_info", offset, 4) == 0 { // padding
			offset += 4
			continue
		}
		u, root := r.unit(offset)
		x.units.add(offset+1, u.end+1, offset)
		r.ranges(u, root, func(low, high uint64) { x.code.add(low, high, offset) })
		offset = u.end
	}
	return x, nil
}

// UnitAt returns the offset of the unit that covers an address.
func (x *Index) UnitAt(addr uint64) (offset uint64, found bool) { return x.code.find(addr) }

// Unit says where in one unit each address is described. It does not change, and holds no file.
type Unit struct {
	table                *table
	sequences, functions spans
}

// Size returns the bytes that the unit holds.
func (u *Unit) Size() int {
	return int(unsafe.Sizeof(table{})) + u.sequences.size() + u.functions.size()
}

// Unit reads the whole unit at an offset, its lines first. With an error, it returns the part that it has read.
func (r *Reader) Unit(offset uint64) (indexed *Unit, err error) {
	defer paged.Catch(&err)
	indexed = &Unit{}
	u, _ := r.unit(offset)
	if u.lineTable.form == 0 {
		return indexed, nil
	}
	t := r.table(u)
	indexed.table = t
	for c := r.seek(".debug_line", t.program); c.At < t.end; {
		start := c.At
		low, high, _ := t.sequence(c, 0)
		indexed.sequences.add(low, high, start)
	}
	for c := r.seek(".debug_info", u.children); c.At < u.end; {
		start := c.At
		if e := r.entry(c, u); e.tag == dwarf.TagSubprogram {
			r.ranges(u, e, func(low, high uint64) { indexed.functions.add(low, high, start) })
		}
	}
	return indexed, nil
}

// Calls returns the line of an address in a unit, then those of the calls that are inlined there,
// innermost first. It returns none if the address has no line.
func (r *Reader) Calls(x *Index, u *Unit, addr uint64) (_ []Call, err error) {
	defer paged.Catch(&err)
	offset, found := u.sequences.find(addr)
	if !found {
		return nil, nil
	}
	c := r.seek(".debug_line", offset)
	_, _, here := u.table.sequence(c, addr)
	file := r.fileName(u.table, here.file)
	if file == "" {
		return nil, nil
	}
	calls := []Call{{File: file, Line: int(here.line)}}
	offset, found = u.functions.find(addr)
	if !found {
		return calls, nil
	}
	for i, scope := range slices.Backward(r.scopes(u.table.unit, offset, addr)) {
		calls[len(calls)-1].Function = r.functionName(x, u.table.unit, scope.offset)
		if i > 0 {
			calls = append(calls, Call{File: r.fileName(u.table, scope.callFile), Line: int(scope.callLine)})
		}
	}
	return calls, nil
}

// scope is the entry of a function, and where it is called if it is inlined.
type scope struct{ offset, callFile, callLine uint64 }

// scopes returns the function at an offset and those inlined in it at addr, outermost first.
func (r *Reader) scopes(u *unit, offset, addr uint64) []scope {
	scopes := []scope{{offset: offset}}
	c := r.seek(".debug_info", offset)
	if !r.entry(c, u).parent {
		return scopes
	}
	for depth := 1; depth > 0 && c.At < u.end && len(scopes) < maxInlined; {
		start := c.At
		e := r.entry(c, u)
		if e.tag == 0 {
			depth--
		} else if e.parent {
			depth++
		}
		if e.tag != dwarf.TagInlinedSubroutine {
			continue
		}
		covers := false
		r.ranges(u, e, func(low, high uint64) { covers = covers || low <= addr && addr < high })
		if covers {
			scopes = append(scopes, scope{start, e.get(dwarf.AttrCallFile).number, e.get(dwarf.AttrCallLine).number})
		}
	}
	return scopes
}

// functionName follows an entry to the declaration that names it, and prefers the linker's name.
func (r *Reader) functionName(x *Index, u *unit, offset uint64) (name string) {
	const maxHops = 4
	for range maxHops {
		c := r.seek(".debug_info", offset)
		e := r.entry(c, u)
		if linkage := r.text(u, e.get(dwarf.AttrLinkageName), c.Name); linkage != "" {
			return linkage
		}
		name = cmp.Or(r.text(u, e.get(dwarf.AttrName), c.Name), name)
		switch origin := cmp.Or(e.get(dwarf.AttrAbstractOrigin), e.get(dwarf.AttrSpecification)); {
		case origin.form >= formRef1 && origin.form <= formRefUdata:
			offset = u.offset + origin.number
		case origin.form == formRefAddr:
			r.meter.Charge(len(x.units) / 8)
			holder, found := x.units.find(origin.number + 1)
			if !found {
				return name
			}
			u, _ = r.unit(holder)
			offset = origin.number
		default:
			return name
		}
	}
	return name
}

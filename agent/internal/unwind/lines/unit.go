package lines

import "debug/dwarf"

// unit is what the header and the first entry of a compilation unit say.
type unit struct {
	encoding
	// offset, children and end are in .debug_info: the header, the second entry, and the next unit.
	offset, children, end uint64
	abbrevOffset          uint64
	// lowPC is what range lists count from. The other bases are where its parts of DWARF 5's tables begin.
	lowPC, addressBase, stringBase, rangeBase uint64
	lineTable, folder                         value
}

// unit reads the unit at an offset. root is its first entry, or empty if it holds only types.
func (r *Reader) unit(offset uint64) (u *unit, root entry) {
	const typeUnit, skeletonUnit, splitUnit, splitTypeUnit = 2, 4, 5, 6
	c := r.seek(".debug_info", offset)
	u = &unit{offset: offset}
	u.encoding, u.end = readHeader(c)
	if u.version < 5 {
		u.abbrevOffset, u.addressSize = c.Fixed(u.offsetSize), c.Fixed(1)
	} else {
		kind := c.Byte()
		u.addressSize, u.abbrevOffset = c.Fixed(1), c.Fixed(u.offsetSize)
		switch kind {
		case typeUnit, splitTypeUnit:
			return u, entry{}
		case skeletonUnit, splitUnit:
			c.Skip(8) // the unit's id
		}
	}
	if u.addressSize != 8 {
		c.Malformed()
	}
	root = r.entry(c, u)
	u.children = c.At
	u.addressBase = root.get(dwarf.AttrAddrBase).number
	u.stringBase = root.get(dwarf.AttrStrOffsetsBase).number
	u.rangeBase = root.get(dwarf.AttrRnglistsBase).number
	u.lowPC = r.address(u, root.get(dwarf.AttrLowpc))
	u.lineTable, u.folder = root.get(dwarf.AttrStmtList), root.get(dwarf.AttrCompDir)
	return u, root
}

func (r *Reader) address(u *unit, v value) uint64 {
	if v.isAddressIndex() {
		return r.indexedAddress(u, v.number)
	}
	return v.number
}

func (r *Reader) indexedAddress(u *unit, index uint64) uint64 {
	return r.number(".debug_addr", u.addressBase+8*index, 8)
}

// text returns the string that a value in a section stands for. It is empty if that is in another file.
func (r *Reader) text(u *unit, v value, section string) string {
	switch {
	case v.form == formString:
	case v.form == formStrp:
		section = ".debug_str"
	case v.form == formLineStrp:
		section = ".debug_line_str"
	case v.form == formStrx, v.form >= formStrx1 && v.form <= formStrx4:
		section, v.number = ".debug_str", r.number(".debug_str_offsets", u.stringBase+u.offsetSize*v.number, u.offsetSize)
	default:
		return ""
	}
	return r.seek(section, v.number).Text()
}

// ranges calls each with every range of addresses that an entry covers.
func (r *Reader) ranges(u *unit, e entry, each func(low, high uint64)) {
	list, high := e.get(dwarf.AttrRanges), e.get(dwarf.AttrHighpc)
	switch {
	case list.form == formRnglistx:
		r.rangeList(u, u.rangeBase+r.number(".debug_rnglists", u.rangeBase+u.offsetSize*list.number, u.offsetSize), each)
	case list.form != 0 && u.version >= 5:
		r.rangeList(u, list.number, each)
	case list.form != 0:
		r.oldRangeList(u, list.number, each)
	case high.form == formAddr || high.isAddressIndex():
		each(r.address(u, e.get(dwarf.AttrLowpc)), r.address(u, high))
	case high.form != 0:
		low := r.address(u, e.get(dwarf.AttrLowpc))
		each(low, low+high.number)
	}
}

// oldRangeList reads a range list of DWARF 4 or before.
func (r *Reader) oldRangeList(u *unit, offset uint64, each func(low, high uint64)) {
	const newBase = 1<<64 - 1
	c, base := r.seek(".debug_ranges", offset), u.lowPC
	for {
		switch low, high := c.Fixed(8), c.Fixed(8); {
		case low == 0 && high == 0:
			return
		case low == newBase:
			base = high
		default:
			each(base+low, base+high)
		}
	}
}

func (r *Reader) rangeList(u *unit, offset uint64, each func(low, high uint64)) {
	c, base := r.seek(".debug_rnglists", offset), u.lowPC
	for {
		switch c.Byte() {
		case 0: // end_of_list
			return
		case 1: // base_addressx
			base = r.indexedAddress(u, c.ULEB())
		case 2: // startx_endx
			each(r.indexedAddress(u, c.ULEB()), r.indexedAddress(u, c.ULEB()))
		case 3: // startx_length
			low := r.indexedAddress(u, c.ULEB())
			each(low, low+c.ULEB())
		case 4: // offset_pair
			each(base+c.ULEB(), base+c.ULEB())
		case 5: // base_address
			base = c.Fixed(8)
		case 6: // start_end
			each(c.Fixed(8), c.Fixed(8))
		case 7: // start_length
			low := c.Fixed(8)
			each(low, low+c.ULEB())
		default:
			c.Malformed()
		}
	}
}

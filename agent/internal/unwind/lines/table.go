package lines

import (
	"path"
	"strings"
)

// table is the header of a unit's line table. Offsets are in .debug_line.
type table struct {
	encoding
	unit                *unit
	names, program, end uint64

	instructionSize, lineRange, firstSpecial uint64
	lineBase                                 int64
	// operands says how many each standard opcode takes.
	operands [256]byte
}

func (r *Reader) table(u *unit) *table {
	c := r.seek(".debug_line", u.lineTable.number)
	t := &table{unit: u}
	t.encoding, t.end = c.header()
	t.addressSize = u.addressSize
	if t.version >= 5 {
		c.skip(2) // the sizes of an address and a segment selector
	}
	length := c.fixed(t.offsetSize)
	t.program = c.at + length
	t.instructionSize = c.fixed(1)
	if t.version >= 4 {
		c.skip(1) // operations per instruction
	}
	c.skip(1) // default_is_stmt
	t.lineBase, t.lineRange, t.firstSpecial = int64(int8(c.byte())), c.fixed(1), c.fixed(1)
	if t.lineRange == 0 {
		c.malformed()
	}
	for opcode := uint64(1); opcode < t.firstSpecial; opcode++ {
		t.operands[opcode] = c.byte()
	}
	t.names = c.at
	return t
}

// row says that the code from an address to the next row's comes from a line.
type row struct {
	address, file uint64
	line          int64
}

// sequence runs the line program at c to the end of one sequence of rising addresses. It returns
// their range, and the row that covers addr if they include it.
func (t *table) sequence(c *cursor, addr uint64) (low, high uint64, covering row) {
	state := row{file: 1, line: 1}
	low = 1<<64 - 1
	emit := func() {
		low = min(low, state.address)
		if state.address <= addr {
			covering = state
		}
	}
	for c.at < t.end {
		switch opcode := uint64(c.byte()); {
		case opcode >= t.firstSpecial:
			state.address += (opcode - t.firstSpecial) / t.lineRange * t.instructionSize
			state.line += t.lineBase + int64((opcode-t.firstSpecial)%t.lineRange)
			emit()
		case opcode == 0: // extended
			length := c.uleb()
			next := c.at + length
			switch c.byte() {
			case 1: // end_sequence
				return low, state.address, covering
			case 2: // set_address
				state.address = c.fixed(t.addressSize)
			}
			c.at = next
		case opcode == 1: // copy
			emit()
		case opcode == 2: // advance_pc
			state.address += c.uleb() * t.instructionSize
		case opcode == 3: // advance_line
			state.line += c.sleb()
		case opcode == 4: // set_file
			state.file = c.uleb()
		case opcode == 8: // const_add_pc
			state.address += (255 - t.firstSpecial) / t.lineRange * t.instructionSize
		case opcode == 9: // fixed_advance_pc
			state.address += c.fixed(2)
		default:
			for range t.operands[opcode] {
				c.uleb()
			}
		}
	}
	return low, state.address, covering
}

// listed is a folder or a file in a line table's header.
type listed struct {
	name   value
	folder uint64
}

// fileName returns the path of a table's file, or nothing if it has no such file.
func (r *Reader) fileName(t *table, index uint64) string {
	folderAt := func(index uint64) (listed, cursor) {
		c := r.seek(".debug_line", t.names)
		folder := t.list(&c, index, false)
		return folder, c
	}
	_, files := folderAt(0)
	file := t.list(&files, index, true)
	if file.name.form == 0 {
		return ""
	}
	folder, _ := folderAt(file.folder)
	name := join(r.text(t.unit, folder.name, ".debug_line"), r.text(t.unit, file.name, ".debug_line"))
	if t.version >= 5 && file.folder == 0 { // which is the unit's own
		return name
	}
	return join(r.text(t.unit, t.unit.folder, ".debug_info"), name)
}

// list moves c past the list of folders or of files, and returns the one with an index.
func (t *table) list(c *cursor, index uint64, files bool) (found listed) {
	if t.version < 5 {
		for i := uint64(1); ; i++ {
			item := listed{name: value{formString, c.at}}
			if c.skipText() == 0 {
				return found
			}
			if files {
				item.folder, _, _ = c.uleb(), c.uleb(), c.uleb() // then its time and its size
			}
			if i == index {
				found = item
			}
		}
	}

	const pathField, folderField = 1, 2
	fields := make([]struct{ kind, form uint64 }, c.byte())
	for i := range fields {
		fields[i].kind, fields[i].form = c.uleb(), c.uleb()
	}
	for i := range c.uleb() {
		c.reader.charge(1 + len(fields)) // some forms take no bytes
		for _, field := range fields {
			v := c.value(field.form, t.encoding)
			if i == index && field.kind == pathField {
				found.name = v
			} else if i == index && field.kind == folderField {
				found.folder = v.number
			}
		}
	}
	return found
}

// join puts a relative name in its folder. A URL is left as it is written: cleaned like a path, it
// would no longer be seen to be one, and would keep its secrets.
func join(folder, name string) string {
	switch {
	case folder == "" || path.IsAbs(name) || strings.Contains(name, "://"):
		return name
	case strings.Contains(folder, "://"):
		return folder + "/" + name
	}
	return path.Join(folder, name)
}

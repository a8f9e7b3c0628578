package lines

import (
	"path"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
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
	t.encoding, t.end = readHeader(c)
	t.addressSize = u.addressSize
	if t.version >= 5 {
		c.Skip(2) // the sizes of an address and a segment selector
	}
	length := c.Fixed(t.offsetSize)
	t.program = c.At + length
	t.instructionSize = c.Fixed(1)
	if t.version >= 4 {
		c.Skip(1) // operations per instruction
	}
	c.Skip(1) // default_is_stmt
	t.lineBase, t.lineRange, t.firstSpecial = int64(int8(c.Byte())), c.Fixed(1), c.Fixed(1)
	if t.lineRange == 0 {
		c.Malformed()
	}
	for opcode := uint64(1); opcode < t.firstSpecial; opcode++ {
		t.operands[opcode] = c.Byte()
	}
	t.names = c.At
	return t
}

// row says that the code from an address to the next row's comes from a line.
type row struct {
	address, file uint64
	line          int64
}

// sequence runs the line program at c to the end of one sequence of rising addresses. It returns
// their range, and the row that covers addr if they include it.
func (t *table) sequence(c *paged.Cursor, addr uint64) (low, high uint64, covering row) {
	state := row{file: 1, line: 1}
	low = 1<<64 - 1
	emit := func() {
		low = min(low, state.address)
		if state.address <= addr {
			covering = state
		}
	}
	for c.At < t.end {
		switch opcode := uint64(c.Byte()); {
		case opcode >= t.firstSpecial:
			state.address += (opcode - t.firstSpecial) / t.lineRange * t.instructionSize
			state.line += t.lineBase + int64((opcode-t.firstSpecial)%t.lineRange)
			emit()
		case opcode == 0: // extended
			length := c.ULEB()
			next := c.At + length
			switch c.Byte() {
			case 1: // end_sequence
				return low, state.address, covering
			case 2: // set_address
				state.address = c.Fixed(t.addressSize)
			}
			c.At = next
		case opcode == 1: // copy
			emit()
		case opcode == 2: // advance_pc
			state.address += c.ULEB() * t.instructionSize
		case opcode == 3: // advance_line
			state.line += c.SLEB()
		case opcode == 4: // set_file
			state.file = c.ULEB()
		case opcode == 8: // const_add_pc
			state.address += (255 - t.firstSpecial) / t.lineRange * t.instructionSize
		case opcode == 9: // fixed_advance_pc
			state.address += c.Fixed(2)
		default:
			for range t.operands[opcode] {
				c.ULEB()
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
	c := r.seek(".debug_line", t.names)
	t.list(c, 0, false) // the folders come first
	file := t.list(c, index, true)
	if file.name.form == 0 {
		return ""
	}
	folder := t.list(r.seek(".debug_line", t.names), file.folder, false)
	name := join(r.text(t.unit, folder.name, ".debug_line"), r.text(t.unit, file.name, ".debug_line"))
	if t.version >= 5 && file.folder == 0 { // which is the unit's own
		return name
	}
	return join(r.text(t.unit, t.unit.folder, ".debug_info"), name)
}

// list moves c past the list of folders or of files, and returns the one with an index.
func (t *table) list(c *paged.Cursor, index uint64, files bool) (found listed) {
	if t.version < 5 {
		for i := uint64(1); ; i++ {
			item := listed{name: value{formString, c.At}}
			if c.SkipText() == 0 {
				return found
			}
			if files {
				item.folder, _, _ = c.ULEB(), c.ULEB(), c.ULEB() // then its time and its size
			}
			if i == index {
				found = item
			}
		}
	}

	const pathField, folderField = 1, 2
	fields := make([]struct{ kind, form uint64 }, c.Byte())
	for i := range fields {
		fields[i].kind, fields[i].form = c.ULEB(), c.ULEB()
	}
	for i := range c.ULEB() {
		c.Charge(1 + len(fields)) // some forms take no bytes
		for _, field := range fields {
			v := readValue(c, field.form, t.encoding)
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

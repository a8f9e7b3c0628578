package sourcemap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/golang/snappy"
)

// Position is a place in a generated script. Both numbers count from zero, the column in UTF-16 units.
type Position struct{ Line, Column int }

// key orders positions, in one number.
func (p Position) key() int64 { return int64(p.Line)<<32 + int64(p.Column) }

// none is the index of an absent source or name.
const none = -1

// segment says where the generated code from a position on comes from.
type segment struct {
	key int64
	// source and name are indexes, and line counts from zero.
	source, line, name int32
}

// block holds up to blockSegments segments in order, so that a lookup decodes only so many.
// Each is a varint of its distance from the one before and of the flags below, and then a varint
// for each field that is flagged, as the difference from that field's last value. The whole
// is compressed, since generated code repeats itself.
type block struct {
	first   int64
	encoded []byte
}

const (
	blockSegments = 512
	blockOverhead = 64
)

const (
	hasSource = 1 << iota
	hasLine
	hasName
	flagBits = iota
)

// encode appends sorted segments to data, leaving out those that change no answer.
func encode(data []byte, segments []segment) []byte {
	last := segment{key: segments[0].key, source: none}
	for _, s := range segments {
		var flags uint64
		if s.source != last.source {
			flags |= hasSource
		}
		if s.line != last.line {
			flags |= hasLine
		}
		if s.name != none {
			flags |= hasName
		}
		if flags == 0 {
			continue
		}
		data = binary.AppendUvarint(data, uint64(s.key-last.key)<<flagBits|flags)
		if flags&hasSource != 0 {
			data = binary.AppendVarint(data, int64(s.source-last.source))
		}
		if flags&hasLine != 0 {
			data = binary.AppendVarint(data, int64(s.line-last.line))
		}
		if flags&hasName != 0 {
			data = binary.AppendVarint(data, int64(s.name-last.name))
			last.name = s.name
		}
		last.key, last.source, last.line = s.key, s.source, s.line
	}
	return data
}

// find returns the last segment that begins at or before key.
func (b block) find(key int64) segment {
	found := segment{key: b.first, source: none, name: none}
	var name int32
	data, _ := snappy.Decode(nil, b.encoded) // we encoded it
	for len(data) > 0 {
		head, n := binary.Uvarint(data)
		data = data[n:]
		field := func(flag uint64) int32 {
			if head&flag == 0 {
				return 0
			}
			difference, n := binary.Varint(data)
			data = data[n:]
			return int32(difference)
		}
		next := segment{key: found.key + int64(head>>flagBits), name: none}
		if next.key > key {
			break
		}
		next.source = found.source + field(hasSource)
		next.line = found.line + field(hasLine)
		if head&hasName != 0 {
			name += field(hasName)
			next.name = name
		}
		found = next
	}
	return found
}

var errMappings = errors.New("its mappings are malformed")

// digits holds the value of each base64 digit, and -1 for other bytes.
var digits = func() []int8 {
	table := slices.Repeat([]int8{-1}, 256)
	for i, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		table[c] = int8(i)
	}
	return table
}()

// The fields of a segment in "mappings", in their order.
const (
	columnField = iota
	sourceField
	lineField
	originalColumnField
	nameField
	maxFields
)

// mappingsDecoder turns the text of "mappings" into blocks as it passes.
type mappingsDecoder struct {
	// keep takes each block, and fail an error.
	keep func(block)
	fail func(error)

	line int
	// fields holds the running value of each field, and count how many the present segment has had.
	fields [maxFields]int32
	count  int
	// number and shift are the part of a number that has been read.
	number uint64
	shift  uint

	*buffers
}

// buffers are reused for each block, of all the sections of a map.
type buffers struct {
	pending           []segment
	plain, compressed []byte
}

func (d *mappingsDecoder) write(text []byte) {
	const more, bitsPerDigit, maxShift = 32, 5, 30
	for _, c := range text {
		digit := digits[c]
		switch {
		case digit >= 0 && d.count < maxFields && d.shift <= maxShift:
			d.number |= uint64(digit&^more) << d.shift
			if digit&more != 0 {
				d.shift += bitsPerDigit
				continue
			}
			difference := int32(d.number >> 1)
			if d.number&1 != 0 {
				difference = -difference
			}
			d.fields[d.count] += difference
			d.count, d.number, d.shift = d.count+1, 0, 0
		case c == ',':
			d.endSegment()
		case c == ';':
			d.endSegment()
			d.line, d.fields[columnField] = d.line+1, 0
		default:
			d.fail(errMappings)
			return
		}
	}
}

func (d *mappingsDecoder) endSegment() {
	if d.shift != 0 || d.fields[columnField] < 0 {
		d.fail(errMappings)
		return
	}
	if d.count == 0 {
		return
	}
	s := segment{key: Position{d.line, int(d.fields[columnField])}.key(), source: none, line: d.fields[lineField], name: none}
	if d.count > lineField {
		s.source = d.fields[sourceField]
	}
	if d.count > nameField {
		s.name = d.fields[nameField]
	}
	d.pending, d.count = append(d.pending, s), 0
	if len(d.pending) == blockSegments {
		d.flush()
	}
}

// flush makes a block of the pending segments. Some tools write a line's a little out of order.
func (d *mappingsDecoder) flush() {
	if len(d.pending) == 0 {
		return
	}
	slices.SortFunc(d.pending, func(a, b segment) int { return cmp.Compare(a.key, b.key) })
	d.plain = encode(d.plain[:0], d.pending)
	d.compressed = snappy.Encode(d.compressed[:cap(d.compressed)], d.plain)
	d.keep(block{d.pending[0].key, slices.Clone(d.compressed)})
	d.pending = d.pending[:0]
}

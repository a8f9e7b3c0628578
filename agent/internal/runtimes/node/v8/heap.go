package v8

import (
	"encoding/binary"
	"unicode/utf16"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// value is a tagged word: a small integer if even, otherwise a pointer to an object, plus one.
type value uint64

// weak is the bit that makes a pointer a weak one.
const weak = 2

func (v value) isObject() bool { return v&3 == 1 && v < 1<<48 }
func (v value) isSmall() bool  { return uint32(v) == 0 }
func (v value) small() int     { return int(int32(v >> 32)) }

func (v value) at(offset uint64) uint64 { return uint64(v) - 1 + offset }

// heap reads objects during one sample.
type heap struct {
	*layout
	*target.View
}

func (h heap) field(v value, offset uint64) value {
	if !v.isObject() {
		return 0
	}
	return value(h.U64(v.at(offset)))
}

const notAnObject = 1 << 16

// kind returns the instance type. An object that the collector has moved has none.
func (h heap) kind(v value) uint64 {
	shape := h.field(v, 0)
	// Every map's own map is a meta map, which is its own map.
	if meta := h.field(shape, 0); !meta.isObject() || h.field(meta, 0) != meta {
		return notAnObject
	}
	return uint64(h.U16(shape.at(mapInstanceType)))
}

// as returns v if it is of the given instance type, and otherwise zero.
func (h heap) as(v value, kind uint64) value {
	if h.kind(v) != kind {
		return 0
	}
	return v
}

func (h heap) length(array value) int {
	if length := h.field(array, arrayLength); length.isSmall() {
		return max(length.small(), 0)
	}
	return 0
}

func (h heap) element(array value, index uint64) value {
	if index >= uint64(h.length(array)) {
		return 0
	}
	return h.field(array, arrayData+8*index)
}

const maxTable = 1 << 20

func (h heap) byteArray(array value) []byte {
	return h.Bytes(array.at(arrayData), h.length(array), maxTable)
}

// Bits of a string's instance type.
const (
	representation = 7
	sequential     = 0
	concatenated   = 1
	external       = 2
	sliced         = 3
	thin           = 5
	oneByte        = 8
)

func (h heap) stringLength(v value) (int, bool) {
	if h.kind(v) >= h.firstNonString {
		return 0, false
	}
	return int(h.U32(v.at(stringLength))), true
}

// text returns a string's first limit characters, or nothing if v is no string.
func (h heap) text(v value, limit int) string { return h.substring(v, 0, limit) }

func (h heap) substring(v value, from, limit int) string {
	length, _ := h.stringLength(v)
	var units []uint16
	if !h.characters(v, from, min(length, from+limit), func(piece []uint16) { units = append(units, piece...) }) {
		return ""
	}
	return string(utf16.Decode(units))
}

// characters passes on the UTF-16 units of a part of a string, in pieces that it reuses.
func (h heap) characters(v value, from, to int, yield func([]uint16)) bool {
	type part struct {
		value
		from, to int
	}
	const maxParts = 4096
	todo := []part{{v, from, to}}
	for range maxParts {
		if len(todo) == 0 {
			return true
		}
		p := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; p.from >= p.to {
			continue
		}
		if length, ok := h.stringLength(p.value); !ok || p.from < 0 || p.to > length {
			return false
		}
		kind, first, second := h.kind(p.value), h.field(p.value, stringData), h.field(p.value, stringSecond)
		switch kind & representation {
		case sequential:
			if !h.flat(p.at(stringData), kind, p.from, p.to, yield) {
				return false
			}
		case external:
			if kind&stringUncachedFlag != 0 || !h.flat(uint64(second), kind, p.from, p.to, yield) {
				return false
			}
		case concatenated:
			split, _ := h.stringLength(first)
			todo = append(todo, part{second, max(p.from-split, 0), p.to - split}, part{first, p.from, min(p.to, split)})
		case sliced:
			todo = append(todo, part{first, p.from + second.small(), p.to + second.small()})
		case thin:
			todo = append(todo, part{first, p.from, p.to})
		default:
			return false
		}
	}
	return false
}

func (h heap) flat(data, kind uint64, from, to int, yield func([]uint16)) bool {
	width := 2
	if kind&oneByte != 0 {
		width = 1
	}
	units := make([]uint16, min(to-from, 32<<10))
	raw := make([]byte, width*len(units))
	for ; from < to; from += len(units) {
		units = units[:min(len(units), to-from)]
		if !h.Read(data+uint64(width*from), raw[:width*len(units)]) {
			return false
		}
		for i := range units {
			if width == 1 {
				units[i] = uint16(raw[i])
			} else {
				units[i] = binary.LittleEndian.Uint16(raw[2*i:])
			}
		}
		yield(units)
	}
	return true
}

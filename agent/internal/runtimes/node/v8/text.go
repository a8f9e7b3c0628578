package v8

import (
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
)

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

// run is a part of a string that lies in one piece in memory.
type run struct {
	addr uint64
	// length counts UTF-16 units, each of which takes width bytes.
	length, width int
}

func (h heap) stringLength(v value) (int, bool) {
	if h.instanceType(v) >= h.firstNonString {
		return 0, false
	}
	return int(h.U32(v.at(stringLength))), true
}

// runs finds where the units of a string from one offset to another lie. It returns nil if v is
// no string that has them.
func (h heap) runs(v value, from, to int) (runs []run) {
	type part struct {
		value
		from, to int
	}
	const maxParts = 4096
	todo := []part{{v, from, to}}
	for range maxParts {
		if len(todo) == 0 {
			return runs
		}
		p := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if p.from >= p.to {
			continue
		}
		if length, ok := h.stringLength(p.value); !ok || p.from < 0 || p.to > length {
			return nil
		}
		kind, first, second := h.instanceType(p.value), h.field(p.value, stringData), h.field(p.value, stringSecond)
		width := 2
		if kind&oneByte != 0 {
			width = 1
		}
		switch shape := kind & representation; {
		case shape == sequential:
			runs = append(runs, run{p.at(stringData) + uint64(width*p.from), p.to - p.from, width})
		case shape == external && kind&stringUncachedFlag == 0:
			runs = append(runs, run{uint64(second) + uint64(width*p.from), p.to - p.from, width})
		case shape == concatenated:
			split, _ := h.stringLength(first)
			todo = append(todo, part{second, max(p.from-split, 0), p.to - split}, part{first, p.from, min(p.to, split)})
		case shape == sliced:
			todo = append(todo, part{first, p.from + second.smi(), p.to + second.smi()})
		case shape == thin:
			todo = append(todo, part{first, p.from, p.to})
		default:
			return nil
		}
	}
	return nil
}

// units returns the units of a string from one offset to another, or false if they cannot be read.
func (h heap) units(v value, from, to int) ([]uint16, bool) {
	units := make([]uint16, max(to-from, 0))
	text := textReader{fetch: h.Read, runs: h.runs(v, from, to)}
	return units, text.fill(units) == len(units)
}

// text returns a string's first limit characters, or nothing if v is no string.
func (h heap) text(v value, limit int) string { return h.substring(v, 0, limit) }

func (h heap) substring(v value, from, limit int) string {
	length, _ := h.stringLength(v)
	units, ok := h.units(v, from, min(length, from+limit))
	if !ok {
		return ""
	}
	return string(utf16.Decode(units))
}

// textReader reads a string's runs in order.
type textReader struct {
	// fetch fills p from addr, and reports whether it could.
	fetch func(addr uint64, p []byte) bool
	runs  []run
	raw   []byte
}

// next returns the bytes of at most limit units, and the width of each. They are valid until the
// next call. It returns none at the end, or if they cannot be read.
func (t *textReader) next(limit int) (raw []byte, width int) {
	if len(t.runs) == 0 {
		return nil, 1
	}
	r := &t.runs[0]
	n := min(limit, r.length)
	if cap(t.raw) < n*r.width {
		t.raw = make([]byte, n*r.width)
	}
	raw = t.raw[:n*r.width]
	if !t.fetch(r.addr, raw) {
		return nil, 1
	}
	r.addr, r.length = r.addr+uint64(len(raw)), r.length-n
	if r.length == 0 {
		t.runs = t.runs[1:]
	}
	return raw, r.width
}

// fill returns how many units it has read, which is all if the string has them and can be read.
func (t *textReader) fill(units []uint16) (n int) {
	for n < len(units) {
		raw, width := t.next(len(units) - n)
		if len(raw) == 0 {
			break
		}
		if width == 1 {
			for i, c := range raw {
				units[n+i] = uint16(c)
			}
		} else {
			for i := range len(raw) / 2 {
				units[n+i] = binary.LittleEndian.Uint16(raw[2*i:])
			}
		}
		n += len(raw) / width
	}
	return n
}

var errUnreadable = errors.New("the script's text cannot be read")

// Read implements [io.Reader] for text that is ASCII, by giving the low byte of each unit.
func (t *textReader) Read(p []byte) (int, error) {
	if len(t.runs) == 0 {
		return 0, io.EOF
	}
	raw, width := t.next(len(p))
	if len(raw) == 0 && len(p) > 0 {
		return 0, errUnreadable
	}
	n := len(raw) / width
	for i := range n {
		p[i] = raw[i*width]
	}
	return n, nil
}

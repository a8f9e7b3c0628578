package cfi

import "encoding/binary"

// reader decodes DWARF's primitives. After a fault it is empty, yields zeros, and has bad set.
type reader struct {
	data []byte
	addr uint64 // of data[0]
	bad  bool
}

func (r *reader) fail() { r.data, r.bad = nil, true }

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n]
	r.data, r.addr = r.data[n:], r.addr+n
	return taken
}

func (r *reader) byte() byte { return byte(r.fixed(1)) }

func (r *reader) fixed(size uint64) uint64 {
	var word [8]byte
	copy(word[:], r.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (r *reader) signed(size uint64) uint64 { return extend(r.fixed(size), 8*size) }

func extend(value, bits uint64) uint64 {
	unused := 64 - min(bits, 64)
	return uint64(int64(value<<unused) >> unused)
}

func (r *reader) uleb() uint64 {
	value, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.take(uint64(n))
	return value
}

func (r *reader) sleb() int64 {
	start := r.addr
	value := r.uleb()
	return int64(extend(value, 7*(r.addr-start)))
}

// pointer reads a value in one of the DW_EH_PE encodings.
func (r *reader) pointer(encoding byte) (value uint64) {
	if encoding&0x70 == 0x10 {
		value = r.addr
	}
	switch format := encoding & 0x0f; format {
	case 0:
		return value + r.fixed(8)
	case 1:
		return value + r.uleb()
	case 2, 3, 4:
		return value + r.fixed(1<<(format-1))
	case 9:
		return value + uint64(r.sleb())
	case 10, 11, 12:
		return value + r.signed(1<<(format-9))
	}
	r.fail()
	return 0
}

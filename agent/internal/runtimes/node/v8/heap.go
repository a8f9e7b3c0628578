package v8

import "github.com/loopscope/loopscope/agent/internal/unwind/target"

// value is a tagged word: a small integer (a Smi) if even, otherwise a pointer to an object, plus one.
type value uint64

// weak is the bit that makes a pointer a weak one.
const weak = 2

func (v value) isObject() bool { return v&3 == 1 && v < 1<<48 }
func (v value) isSmi() bool    { return uint32(v) == 0 }
func (v value) smi() int       { return int(int32(v >> 32)) }

// at returns the address of a field of an object.
func (v value) at(offset uint64) uint64 { return uint64(v) - 1 + offset }

// heap reads objects during one sample.
type heap struct {
	*layout
	*target.View
	*effort
}

// effort is what a sample has asked of the heap.
type effort struct {
	// reads counts the fields read. Past maxReads all read as zero, which ends every search.
	reads int
	// oversized says that a table was over maxTable.
	oversized bool
}

const maxReads = 2 << 20

func newHeap(l *layout, view *target.View) heap { return heap{l, view, &effort{}} }

func (h heap) exhausted() bool { return h.reads > maxReads }

// field reads a word of an object. Like all of heap's methods, it takes any value, and gives zero
// for one that is not what it expects.
func (h heap) field(v value, offset uint64) value {
	h.reads++
	if !v.isObject() || h.exhausted() {
		return 0
	}
	return value(h.U64(v.at(offset)))
}

const notAnObject = 1 << 16

// instanceType returns an object's type. An object that the collector has moved has none.
func (h heap) instanceType(v value) uint64 {
	shape := h.field(v, 0) // its Map, in V8's words
	// Every map's own map is a meta map, which is its own map.
	if meta := h.field(shape, 0); !meta.isObject() || h.field(meta, 0) != meta {
		return notAnObject
	}
	return uint64(h.U16(shape.at(mapInstanceType)))
}

// as returns v if it is of the given instance type, and otherwise zero.
func (h heap) as(v value, instanceType uint64) value {
	if h.instanceType(v) != instanceType {
		return 0
	}
	return v
}

func (h heap) length(array value) int {
	if length := h.field(array, arrayLength); length.isSmi() {
		return max(length.smi(), 0)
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

func (h heap) byteArray(array value) []byte { return h.table(array.at(arrayData), h.length(array)) }

// table returns size bytes, or nil if they are over maxTable or cannot be read.
func (h heap) table(addr uint64, size int) []byte {
	const bytesPerRead = 32 // what takes as long to decode as a field takes to read
	if size > maxTable {
		h.oversized = true
		return nil
	}
	h.reads += size / bytesPerRead
	return h.Bytes(addr, size, maxTable)
}

// Package cpython names Python frames by reading CPython's interpreter state from outside.
package cpython

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Marker is a symbol that a file with CPython in it exports.
const Marker = "_PyRuntime"

// Offsets that all supported versions share.
const (
	objectType   = 8
	objectSize   = 16
	bytesData    = 32
	unicodeState = 32
	threadNext   = 8

	codeConstants = 24
	codeGlobals   = 32 // the names of attributes too
	codeLocals    = 96
	codeFile      = 112
	codeName      = 128 // the qualified one
	codeLineTable = 136

	frameInstruction = 56
)

// layout holds the offsets that differ between versions.
type layout struct {
	minor int

	interpreters, interpreterNext, interpreterThreads uint64
	// collector is the collector's state in an interpreter's, and collecting a flag in that.
	collector, collecting uint64

	// threadFrame leads to the innermost frame, until 3.12 by way of a _PyCFrame on the C stack.
	threadID, threadFrame, cframeCurrent             uint64
	frameCode, framePrevious, frameOwner, frameLocal uint64

	codeFirstLine, codeInstructions    uint64
	asciiData, compactData, tupleItems uint64
}

var layouts = map[int]layout{
	11: {
		interpreters: 40, interpreterThreads: 16, collector: 648, collecting: 200,
		threadID: 160, threadFrame: 56, cframeCurrent: 8,
		frameCode: 32, framePrevious: 48, frameOwner: 69, frameLocal: 72,
		codeFirstLine: 72, codeInstructions: 184, asciiData: 48, compactData: 72, tupleItems: 24,
	},
	12: {
		interpreters: 40, interpreterThreads: 72, collector: 112, collecting: 200,
		threadID: 144, threadFrame: 56,
		framePrevious: 8, frameOwner: 70, frameLocal: 72,
		codeFirstLine: 68, codeInstructions: 192, asciiData: 40, compactData: 56, tupleItems: 24,
	},
	13: {framePrevious: 8, frameLocal: 72, codeFirstLine: 68, asciiData: 40, compactData: 56, tupleItems: 24},
	14: {framePrevious: 8, frameLocal: 80, codeFirstLine: 68, asciiData: 40, compactData: 56, tupleItems: 32},
}

// readPublished fills in what CPython says of itself since 3.13, in a table that opens _PyRuntime.
func (l *layout) readPublished(table []byte) error {
	// at takes an entry's place in the table of 3.13 and in that of 3.14.
	at := func(places ...int) uint64 { return binary.LittleEndian.Uint64(table[places[l.minor-13]:]) }
	if string(table[:8]) != "xdebugpy" {
		return errors.New("this CPython does not publish its layout")
	}
	if at(16, 16) != 0 {
		return errors.New("free-threaded CPython is not supported")
	}
	l.interpreters, l.interpreterNext, l.interpreterThreads = at(40, 40), at(64, 64), at(72, 72)
	l.collector, l.collecting = at(80, 88), at(576, 656)
	l.threadFrame, l.threadID = at(184, 208), at(200, 224)
	l.frameOwner, l.codeInstructions = at(264, 288), at(344, 384)
	return nil
}

// Reader reads the Python frames of one process. It is safe for concurrent use.
type Reader struct {
	layout
	runtime, codeType, unicodeType, bytesType uint64
	tupleType, longType, floatType            uint64
}

// NewReader prepares to read the CPython in file, which the process has loaded at bias.
func NewReader(file *object.File, bias uint64) (*Reader, error) {
	version, ok := readVersion(file)
	if !ok {
		return nil, errors.New("CPython before 3.11 is not supported")
	}
	l, ok := layouts[int(version[2])]
	if !ok || version[3] != 3 {
		return nil, fmt.Errorf("CPython %d.%d is not supported (3.11 to 3.14 are)", version[3], version[2])
	}
	l.minor = int(version[2])

	r := &Reader{layout: l}
	for name, field := range map[string]*uint64{
		Marker: &r.runtime, "PyCode_Type": &r.codeType, "PyUnicode_Type": &r.unicodeType, "PyBytes_Type": &r.bytesType,
		"PyTuple_Type": &r.tupleType, "PyLong_Type": &r.longType, "PyFloat_Type": &r.floatType,
	} {
		symbol, ok := file.Lookup(name)
		if !ok {
			return nil, fmt.Errorf("this build of CPython lacks the symbol %s", name)
		}
		*field = bias + symbol.Address
	}
	if l.minor >= 13 {
		var table [1024]byte
		if err := file.Read(r.runtime-bias, table[:]); err != nil {
			return nil, fmt.Errorf("read CPython's layout: %w", err)
		}
		if err := r.readPublished(table[:]); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// readVersion returns the release level, micro, minor and major, which CPython exports from 3.11.
func readVersion(file *object.File) (version [4]byte, ok bool) {
	symbol, found := file.Lookup("Py_Version")
	if !found {
		return version, false
	}
	err := file.Read(symbol.Address, version[:])
	return version, err == nil
}

// Version returns the version of the CPython in a file, or nothing before 3.11.
func Version(file *object.File) string {
	version, ok := readVersion(file)
	if !ok || version[3] != 3 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", version[3], version[2], version[1])
}

// Package v8 names JavaScript frames by reading V8's stack frames and heap from outside.
// Every object's type is checked before it is used, since the heap changes while it is read.
package v8

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Offsets that all supported versions share, and for most of which V8 publishes no symbol.
const (
	mapInstanceType = 12
	arrayLength     = 8
	arrayData       = 16

	stringLength       = 12
	stringData         = 16 // also the first part, the parent or the actual string
	stringSecond       = 24 // also a slice's offset, and an external string's characters
	stringUncachedFlag = 0x10

	scriptSource     = 8
	scriptName       = 16
	scriptLineOffset = 24
	scriptID         = 64

	streamCode    = 8
	codeStream    = 32
	codeStart     = 40
	wrapperShared = 8

	// Slots of a frame, below its frame pointer.
	frameMarker   = 8
	frameFunction = 16
	frameBytecode = 32
	frameOffset   = 40
	// frameReceiver is above the frame pointer.
	frameReceiver = 16
)

// layout is what differs between builds of V8.
type layout struct {
	major uint64

	// Instance types.
	firstNonString                                                uint64
	sharedType, scopeInfoType, scriptType, bytecodeType, codeType uint64
	// Offsets of fields.
	functionShared, sharedName, sharedScript, bytecodeData uint64
	streamBody, codeDeopt, codePositions, codeFlags        uint64
	bytecodePositions                                      uint64
	// Indexes into arrays.
	scopeLocals, deoptLiterals, deoptShared, deoptInlining uint64
	// Kinds of code and of frames.
	baselineKind, regexpFrame, wasmFrame uint64

	// bytecodeSizes holds each bytecode's size at each of three operand widths, if it is known.
	bytecodeSizes []byte
	// operandCounts holds the number of operands of each opcode of a translation, if it is known.
	operandCounts []byte
	beginOpcode   int
}

// Marker is a symbol that a file with V8 in it exports.
const Marker = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"

// firstMinors holds the supported major versions, those of Node.js 20, 22, 24 and 26, with the
// minor version of each. Only the newest may have later ones.
var firstMinors = map[uint64]uint64{11: 3, 12: 4, 13: 6, 14: 6}

// readLayout fails for a build of V8 that is not supported, or that lacks a symbol it needs.
func readLayout(file *object.File) (*layout, error) {
	var missing error
	number := func(prefix string, names ...string) uint64 {
		for _, name := range names {
			if symbol, ok := file.Lookup(prefix + name); ok {
				var word [4]byte
				_ = file.Read(symbol.Address, word[:]) // a zero takes no room in the file
				return uint64(binary.LittleEndian.Uint32(word[:]))
			}
		}
		missing = fmt.Errorf("this build of V8 lacks the symbol %s%s", prefix, names[0])
		return 0
	}
	constant := func(names ...string) uint64 { return number("v8dbg_", names...) }

	major, minor := number("_ZN2v88internal7Version", "6major_E"), number("_ZN2v88internal7Version", "6minor_E")
	if missing != nil {
		return nil, missing
	}
	if first, ok := firstMinors[major]; !ok || minor < first || major < 14 && minor != first {
		return nil, fmt.Errorf("V8 %d.%d is not supported (Node.js 20, 22, 24 and 26 are)", major, minor)
	}
	if constant("TaggedSize") != 8 {
		return nil, errors.New("V8 with compressed pointers is not supported")
	}

	l := &layout{
		major:          major,
		firstNonString: constant("FirstNonstringType"),
		sharedType:     number(Marker, ""),
		scopeInfoType:  constant("type_ScopeInfo__SCOPE_INFO_TYPE"),
		scriptType:     constant("type_Script__SCRIPT_TYPE"),
		bytecodeType:   constant("type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
		codeType:       constant("type_Code__CODE_TYPE"),
		functionShared: constant("class_JSFunction__shared__SharedFunctionInfo"),
		sharedName: number("v8dbg_class_SharedFunctionInfo__name_or_scope_info__",
			"Tagged_NameOrScopeInfoT_", "Tagged_Object_", "Object"),
		sharedScript:  number("v8dbg_class_SharedFunctionInfo__", "script__Tagged_HeapObject_", "script_or_debug_info__HeapObject"),
		bytecodeData:  constant("class_BytecodeArray__data__uintptr_t"),
		streamBody:    constant("class_InstructionStream__instruction_start__uintptr_t"),
		scopeLocals:   constant("scopeinfo_idx_first_vars"),
		deoptLiterals: constant("DeoptimizationDataLiteralArrayIndex"),
		deoptShared:   number("v8dbg_DeoptimizationData", "WrappedSharedFunctionInfoIndex", "SharedFunctionInfoIndex"),
		deoptInlining: constant("DeoptimizationDataInliningPositionsIndex"),
		baselineKind:  constant("CodeKindBaseline"),
		regexpFrame:   constant("frametype_IrregexpFrame"),
		wasmFrame:     constant("frametype_WasmFrame"),
	}
	if major == 11 {
		l.codeDeopt, l.codePositions, l.codeFlags = 16, 24, 48
		l.bytecodePositions = 32
	} else {
		l.codeDeopt, l.codePositions = 8, 16
		l.codeFlags, l.bytecodePositions = constant("class_Code__flags__uint32_t"), 24
	}
	l.bytecodeSizes = readTable(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE")
	counts := readTable(file, "_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts")
	// The number of opcodes tells which list of them this is.
	l.beginOpcode = map[int]int{40: 12, 45: 14}[len(counts)/4]
	for i := 0; i < len(counts) && l.beginOpcode != 0; i += 4 {
		l.operandCounts = append(l.operandCounts, counts[i])
	}
	return l, missing
}

// readTable returns a small constant, or nil if the build has no symbol for it.
func readTable(file *object.File, name string) []byte {
	symbol, _ := file.Lookup(name)
	table := make([]byte, min(symbol.Size, 1024))
	if file.Read(symbol.Address, table) != nil {
		return nil
	}
	return table
}

package v8

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

var testLayout = &layout{
	major: 13, firstNonString: 128, shared: 200, scopeInfo: 201, script: 202, bytecode: 203, codeType: 204,
	functionShared: 32, sharedName: 24, sharedScript: 40, bytecodeData: 64, bytecodePositions: 24,
	streamBody: 32, codeDeopt: 8, codePositions: 16, codeFlags: 52,
	scopeLocals: 5, deoptLiterals: 3, deoptShared: 7, deoptInlining: 8, baselineKind: 10, regexpFrame: 31, wasmFrame: 4,
	bytecodeSizes: []byte{1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5},
	operandCounts: []byte{4, 4, 3, 3, 1}, beginOpcode: 2,
}

// image is a heap under construction. It opens with the meta map.
type image []byte

func newImage() *image {
	m := make(image, 16)
	m[0] = 1
	return &m
}

func (m *image) object(kind uint64, fields ...value) value {
	shape := value(len(*m) + 1)
	*m, _ = binary.Append(*m, binary.LittleEndian, append([]value{1, value(kind << 32), shape}, fields...))
	return shape + 16
}

func (m *image) raw(data []byte) { *m = append(append(*m, data...), make([]byte, -len(data)&7)...) }

func small(n int) value { return value(n) << 32 }

// text stores a string in a shape that r picks, or a plain one if it is nil.
func (m *image) text(r *rand.Rand, units []uint16) value {
	length, shape := small(len(units)), uint(0)
	if r != nil {
		shape = r.UintN(6)
	}
	switch shape {
	case 1:
		split := r.IntN(len(units) + 1)
		return m.object(concatenated, length, m.text(r, units[:split]), m.text(r, units[split:]))
	case 2:
		return m.object(sliced, length, m.text(r, slices.Concat([]uint16{'<'}, units, []uint16{'>'})), small(1))
	case 3:
		return m.object(thin, length, m.text(r, units))
	case 4:
		return m.object(external, length, 0, value(m.text(nil, units).at(stringData)))
	}
	v := m.object(sequential, length)
	data, _ := binary.Append(nil, binary.LittleEndian, units)
	m.raw(data)
	return v
}

func (m *image) bytes(data ...byte) value {
	v := m.object(205, small(len(data)))
	m.raw(data)
	return v
}

func view(memory []byte) *target.View {
	return target.NewView(bytes.NewReader(append(bytes.Clone(memory), make([]byte, 4096)...)))
}

func TestStringsOfEveryShape(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		runes := make([]rune, r.IntN(20))
		for i := range runes {
			runes[i] = []rune("aé數𠀀")[r.IntN(4)]
		}
		m := newImage()
		v := m.text(r, utf16.Encode(runes))
		if got := (heap{testLayout, view(*m)}).text(v, maxName); got != string(runes) {
			t.Fatalf("got %q, want %q", got, string(runes))
		}
	}
}

func TestStringThatContainsItself(t *testing.T) {
	m := newImage()
	v := m.object(thin, small(3), value(len(*m)+17))
	if got := (heap{testLayout, view(*m)}).text(v, maxName); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestPositionTables(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for major, flagBits := range map[uint64]int{13: 1, 14: 2} {
		var table []byte
		var last int64
		want := []position{0}
		for range 200 {
			step, source := 1+r.IntN(100), r.Int64N(1<<40)
			table = binary.AppendVarint(binary.AppendUvarint(table, uint64(step<<flagBits|r.IntN(1<<flagBits))), source-last)
			want, last = append(append(want, slices.Repeat(want[len(want)-1:], step-1)...), position(source)), source
		}
		for offset := range want {
			if got := (&layout{major: major}).positionAt(table, offset); got != want[offset] {
				t.Fatalf("V8 %d, offset %d: got %#x, want %#x", major, offset, got, want[offset])
			}
		}
	}
}

func TestBaselineOffsetsCountWideBytecodes(t *testing.T) {
	table, bytecode := []byte{10, 5, 0, 5, 5}, []byte{4, 0, 0, 4, 0, 0, 1, 4, 0, 0, 0, 0, 4, 0}
	for pc, want := range map[int]int{9: -1, 10: 0, 15: 6, 24: 12} {
		if got, ok := testLayout.baselineOffset(table, bytecode, pc); !ok || got != want {
			t.Errorf("at %d: got %d, want %d", pc, got, want)
		}
	}
}

// thread is a stack that lies in the heap's own image.
type thread struct{ view *target.View }

func (t thread) Word(addr uint64) (uint64, bool) { return t.view.U64(addr), true }
func (t thread) Heap() *target.View              { return t.view }
func (thread) Arch() *cfi.Arch                   { return cfi.AMD64 }
func (thread) CodeAt(pc uint64) Code {
	return map[bool]Code{true: Compiled, false: Builtin}[pc < 1<<16]
}

// optimizedFrame returns a heap, and a frame in it that is on the third line of a.js.
func optimizedFrame() (memory []byte, pc, fp uint64) {
	m := newImage()
	text := func(s string) value { return m.text(nil, utf16.Encode([]rune(s))) }
	script := m.object(testLayout.script, text("\n\nx"), text("a.js"), 0, 0, 0, 0, 0, small(1))
	scope := m.object(testLayout.scopeInfo, 1<<14|1<<12, 0, 0, small(1), 0, text("hold"), 0, text(""))
	shared := m.object(testLayout.shared, 0, 0, scope, 0, script)
	function := m.object(2000, 0, 0, 0, shared)
	deopt := m.object(205, small(9), m.bytes(2, 0, 1, 1, 1, 0, 0, 0, 0), 0, 0, m.object(205, small(1), shared), 0, 0, 0, shared, m.bytes())
	positions := m.bytes(0, 12)
	m.raw(make([]byte, (16-len(*m))&31))
	stream := m.object(206, 0, 0, 0, 0, 0)
	code := m.object(testLayout.codeType, deopt, positions, 0, stream, value(stream.at(32)), small(11), 8)
	binary.LittleEndian.PutUint64((*m)[stream.at(streamCode):], uint64(code))
	slots := m.object(205, 0, 0, 0, function, function)
	return *m, stream.at(36), slots.at(48)
}

func newTestReader() *Reader {
	scripts, _ := lru.New[scriptKey, *script](1)
	return &Reader{testLayout, scripts, NewSourceMaps(), func(string) (*os.File, error) { return nil, os.ErrNotExist }}
}

func TestFrame(t *testing.T) {
	memory, pc, fp := optimizedFrame()
	frames, ok := newTestReader().Frames(nil, thread{view(memory)}, Frame{PC: pc, FP: fp})
	if !ok || len(frames) != 1 || frames[0].String() != "hold at a.js:3" {
		t.Errorf("got %v, %v", frames, ok)
	}
}

func FuzzHeap(f *testing.F) {
	memory, pc, fp := optimizedFrame()
	f.Add(memory, uint32(pc), uint16(fp), true)
	f.Fuzz(func(t *testing.T, memory []byte, pc uint32, fp uint16, running bool) {
		frame := Frame{PC: uint64(pc), FP: uint64(fp)}
		if running {
			frame.Interrupted = &cfi.Registers{}
		}
		frames, _ := newTestReader().Frames(nil, thread{view(memory)}, frame)
		for _, f := range frames {
			if f.Line < 0 || !utf8.ValidString(f.Function+f.File) || len(frames) > maxInlined+1 {
				t.Errorf("got %#v", frames)
			}
		}
	})
}

func FuzzTables(f *testing.F) {
	f.Add([]byte{2, 0, 1, 1, 1, 2, 0, 0, 0, 2, 9, 1, 1, 6}, []byte{0, 4, 0, 0}, 9)
	f.Fuzz(func(t *testing.T, table, bytecode []byte, at int) {
		testLayout.positionAt(table, at)
		testLayout.translation(table, at, true)
		if offset, ok := testLayout.baselineOffset(table, bytecode, at); ok && offset >= len(bytecode) {
			t.Errorf("offset %d is past %d bytes", offset, len(bytecode))
		}
	})
}

func FuzzSourceMap(f *testing.F) {
	f.Add([]byte(`{"version":3,"sourceRoot":"../src","sources":["a.ts"],"names":["n"],"mappings":"AAAA,SAAAA;AACA"}`), uint8(0), uint8(9))
	f.Add([]byte(`{"version":3,"sources":[],"mappings":"AoGAA;AACA"}`), uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, text []byte, line, column uint8) {
		if m, err := parseSourceMap(text, "/app"); err == nil {
			m.nameAt(int(line), int(column))
			if file, _, original, ok := m.lookup(int(line), int(column)); ok && (original < 1 || !utf8.ValidString(file)) {
				t.Errorf("got %q:%d", file, original)
			}
		}
	})
}

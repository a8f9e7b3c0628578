package v8

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/sourcemap"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/internal/rig"
)

var testLayout = &layout{
	major: 13, firstNonString: 128, sharedType: 200, scopeInfoType: 201, scriptType: 202, bytecodeType: 203, codeType: 204,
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
		if got := newHeap(testLayout, view(*m)).text(v, maxName); got != string(runes) {
			t.Fatalf("got %q, want %q", got, string(runes))
		}
	}
}

func TestStringOfManyPieces(t *testing.T) {
	const pieces = 1000
	m := newImage()
	piece := m.text(nil, []uint16{'x'})
	v := piece
	for length := 2; length <= pieces; length++ {
		v = m.object(concatenated, small(length), v, piece)
	}
	if got := newHeap(testLayout, view(*m)).text(v, pieces); got != strings.Repeat("x", pieces) {
		t.Errorf("got %q", got)
	}
}

func TestStringThatContainsItself(t *testing.T) {
	m := newImage()
	v := m.object(thin, small(3), value(len(*m)+17))
	if got := newHeap(testLayout, view(*m)).text(v, maxName); got != "" {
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
func (thread) ThreadID() (int, bool)             { return 1, true }
func (thread) Arch() *cfi.Arch                   { return cfi.AMD64 }
func (thread) CodeAt(pc uint64) unwind.Code {
	return map[bool]unwind.Code{true: unwind.Compiled, false: unwind.Builtin}[pc < 1<<16]
}

// optimizedFrame returns a heap, and a frame in it that is on the third line of a.js.
func optimizedFrame() (memory []byte, pc, fp uint64) {
	m := newImage()
	text := func(s string) value { return m.text(nil, utf16.Encode([]rune(s))) }
	script := m.object(testLayout.scriptType, text("\n\nx"), text("a.js"), 0, 0, 0, 0, 0, small(1))
	scope := m.object(testLayout.scopeInfoType, 1<<14|1<<12, 0, 0, small(1), 0, text("hold"), 0, text(""))
	shared := m.object(testLayout.sharedType, 0, 0, scope, 0, script)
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

func newTestStack(memory []byte) *Stack {
	maps := new(sourcemap.Cache).Loader(func(string) (*os.File, error) { return nil, os.ErrNotExist })
	return newReader(testLayout, bytes.NewReader(memory), maps).Stack(thread{view(memory)})
}

func TestFrame(t *testing.T) {
	memory, pc, fp := optimizedFrame()
	frames, ok := newTestStack(memory).Frames(nil, unwind.Call{PC: pc, FP: fp})
	if !ok || len(frames) != 1 || frames[0].String() != "hold at a.js:3" {
		t.Errorf("got %v, %v", frames, ok)
	}
}

func TestSearchesOfOneSampleAreBounded(t *testing.T) {
	memory, _, fp := optimizedFrame()
	s := newTestStack(memory)
	for range 32 << 10 { // frames whose code has no header to find
		s.Frames(nil, unwind.Call{PC: 1<<16 - 1, FP: fp})
	}
	if note := s.Finish(nil, nil); s.heap.reads > maxReads+100 || !strings.Contains(note, "over the limit") {
		t.Errorf("%d reads, and the note %q", s.heap.reads, note)
	}
}

func TestPositionsInAScript(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 10 {
		var units []uint16
		want := map[int]sourcemap.Position{}
		for line := range 100 {
			for column := range 1 + r.IntN([]int{3, 50, 700}[r.IntN(3)]) {
				want[len(units)] = sourcemap.Position{Line: line, Column: column}
				units = append(units, 'x')
			}
			units = append(units, [][]uint16{{'\n'}, {'\r'}, {'\r', '\n'}, {0x2028}, {0x2029}}[r.IntN(5)]...)
		}
		m := newImage()
		source := m.text(r, units)
		object := m.object(testLayout.scriptType, source, 0, 0, 0, 0, 0, 0, small(1))
		s := newTestStack(*m)
		script := s.script(object)
		for offset, position := range want {
			if got, ok := script.position(s.heap, source, offset); !ok || got != position {
				t.Fatalf("offset %d is at %v, want %v", offset, got, position)
			}
		}
	}
}

// countingMemory counts the bytes read, and lets other goroutines run at each read.
type countingMemory struct {
	io.ReaderAt
	bytes atomic.Int64
}

func (m *countingMemory) ReadAt(p []byte, addr int64) (int, error) {
	m.bytes.Add(int64(len(p)))
	runtime.Gosched()
	return m.ReaderAt.ReadAt(p, addr)
}

func TestOverlappingSamplesReadAScriptOnce(t *testing.T) {
	const length = 1 << 20
	m := newImage()
	object := m.object(testLayout.scriptType, m.text(nil, make([]uint16, length)), 0, 0, 0, 0, 0, 0, small(1))
	memory := &countingMemory{ReaderAt: bytes.NewReader(*m)}
	reader := newReader(testLayout, memory, new(sourcemap.Cache).Loader(nil))
	var samples sync.WaitGroup
	for range 8 {
		samples.Go(func() { reader.Stack(thread{view(*m)}).script(object) })
	}
	samples.Wait()
	if got := memory.bytes.Load(); got != 2*length {
		t.Errorf("read %d bytes of a script of %d", got, 2*length)
	}
}

func TestOversizedScriptIsNoted(t *testing.T) {
	m := newImage()
	object := m.object(testLayout.scriptType, m.object(sequential, small(maxSource+1)), 0, 0, 0, 0, 0, 0, small(1))
	s := newTestStack(*m)
	if s.script(object); !strings.Contains(s.Finish(nil, nil), "limit of 128 M characters") {
		t.Errorf("the note is %q", s.Finish(nil, nil))
	}
}

func FuzzHeap(f *testing.F) {
	memory, pc, fp := optimizedFrame()
	f.Add(memory, uint32(pc), uint16(fp), true)
	f.Fuzz(func(t *testing.T, memory []byte, pc uint32, fp uint16, running bool) {
		rig.AllocatesAtMost(t, 64<<20, func() {
			frame := unwind.Call{PC: uint64(pc), FP: uint64(fp)}
			if running {
				frame.Interrupted = &cfi.Registers{}
			}
			frames, _ := newTestStack(memory).Frames(nil, frame)
			for _, f := range frames {
				if f.Line < 0 || !utf8.ValidString(f.Function+f.File) || len(frames) > maxInlined+1 {
					t.Errorf("got %#v", frames)
				}
			}
		})
	})
}

func FuzzTables(f *testing.F) {
	f.Add([]byte{2, 0, 1, 1, 1, 2, 0, 0, 0, 2, 9, 1, 1, 6}, []byte{0, 4, 0, 0}, 9)
	f.Fuzz(func(t *testing.T, table, bytecode []byte, at int) {
		rig.AllocatesAtMost(t, 16<<20, func() {
			testLayout.positionAt(table, at)
			testLayout.translation(table, at, true)
			if offset, ok := testLayout.baselineOffset(table, bytecode, at); ok && offset >= len(bytecode) {
				t.Errorf("offset %d is past %d bytes", offset, len(bytecode))
			}
		})
	})
}

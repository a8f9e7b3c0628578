package cpython

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/internal/filename"
	"github.com/loopscope/loopscope/internal/rig"
)

// listLines prints the line table of every function in a large module, and what Python makes of it.
const listLines = `
import argparse, base64, json
todo, found = [compile(open(argparse.__file__).read(), "", "exec")], []
while todo:
    code = todo.pop()
    todo += [c for c in code.co_consts if hasattr(c, "co_code")]
    found.append({"Table": base64.b64encode(code.co_linetable).decode(),
                  "Lines": {end // 2 - 1: line - code.co_firstlineno for _, end, line in code.co_lines() if line}})
print(json.dumps(found))`

func TestLinesAgreeWithPython(t *testing.T) {
	for _, python := range []string{rig.Python, rig.Tool(t, "python3.14/bin/python")} {
		output, err := rig.Command(python, "-c", listLines).Output()
		var functions []struct {
			Table []byte
			Lines map[uint64]int
		}
		if err := errors.Join(err, json.Unmarshal(output, &functions)); err != nil || len(functions) < 100 {
			t.Fatalf("%s listed %d functions: %v", python, len(functions), err)
		}
		for _, f := range functions {
			for instruction, want := range f.Lines {
				if got := lineAt(f.Table, instruction); got != want {
					t.Fatalf("%s: instruction %d of %x is at %d, want %d", python, instruction, f.Table, got, want)
				}
			}
		}
	}
}

// process lays out a Python 3.12 whose thread 7 is in one call, and returns its memory.
func process(edit map[uint64]uint64) []byte {
	const interpreter, thread, cframe, frame, marker, code, name, file = 0x100, 0x200, 0x2c0, 0x300, 0x380, 0x400, 0x500, 0x540
	const asciiState = 1<<2 | 1<<5 | 1<<6
	l := layouts[12]
	memory := make([]byte, 4096)
	for _, words := range []map[uint64]uint64{{
		l.interpreters: interpreter, interpreter + l.interpreterThreads: thread, thread + l.threadID: 7, thread + l.threadFrame: cframe,
		cframe: frame, frame: code, frame + l.framePrevious: marker, frame + frameInstruction: code + l.codeInstructions, marker + l.frameOwner: 3,
		code + objectType: 1, code + objectSize: 4, code + codeName: name, code + codeFile: file, code + l.codeFirstLine: 41,
		name + objectType: 2, name + objectSize: 1, name + unicodeState: asciiState, name + l.asciiData: 'f',
		file + objectType: 2, file + objectSize: 1, file + unicodeState: asciiState, file + l.asciiData: 'm',
	}, edit} {
		for addr, word := range words {
			binary.LittleEndian.PutUint64(memory[addr:], word)
		}
	}
	return memory
}

func read(memory []byte, minor int) (*Reader, *target.View, Stack, error) {
	r := &Reader{layout: layouts[minor], codeType: 1, unicodeType: 2, bytesType: 3}
	r.minor = minor
	view := target.NewView(bytes.NewReader(memory))
	stack, err := r.Stack(view, 7, true)
	return r, view, stack, err
}

func TestTornFramesGiveNoNames(t *testing.T) {
	r, view, stack, err := read(process(nil), 12)
	if err != nil || len(stack.Frames) != 1 {
		t.Fatalf("got %+v, %v", stack, err)
	}
	if frame, _ := r.Describe(view, stack.Frames[0]); frame.String() != "f at m:41" {
		t.Errorf("got %v", frame)
	}
	for tear, edit := range map[string]map[uint64]uint64{
		"a cycle":                     {0x308: 0x300},
		"a freed code object":         {0x408: 9},
		"another function's position": {0x338: 0x900},
		"a chain that ends early":     {0x308: 0},
	} {
		if _, _, stack, err := read(process(edit), 12); !errors.Is(err, ErrTorn) || stack.Frames != nil {
			t.Errorf("%s gave %+v, %v", tear, stack, err)
		}
	}
}

func TestOversizedLineTableGivesNoLine(t *testing.T) {
	r, view, stack, _ := read(process(map[uint64]uint64{0x488: 0x580, 0x588: 3, 0x590: maxLineTable + 1}), 12)
	if frame, note := r.Describe(view, stack.Frames[0]); frame.String() != "f in m" || !strings.Contains(note, "limit of 1 MiB") {
		t.Errorf("got %v, %q", frame, note)
	}
}

func FuzzMemory(f *testing.F) {
	f.Add(process(nil)[:0x600], false)
	f.Add(process(map[uint64]uint64{0x488: 0x580, 0x588: 3, 0x590: 4, 0x5a0: 0x7f7fef})[:0x600], false)
	f.Fuzz(func(t *testing.T, memory []byte, older bool) {
		rig.AllocatesAtMost(t, 64<<20, func() {
			r, view, stack, _ := read(append(bytes.Clone(memory), make([]byte, 4096)...), map[bool]int{true: 11, false: 12}[older])
			for _, call := range stack.Frames {
				if frame, _ := r.Describe(view, call); frame.Line < 0 || len(frame.Function) > 4*maxName || len(frame.File) > 4*(filename.MaxRead+1) {
					t.Errorf("got %#v", frame)
				}
			}
		})
	})
}

package lines

import (
	"bytes"
	"debug/gosym"
	"encoding/binary"
	"io"
	"testing"
)

// oldGoTable returns the table of one function at 0x1000, whose 8 and then 16 bytes are from lines 7 and 9.
func oldGoTable(t *testing.T, magic uint32) []byte {
	const functions, function, name, file, fileProgram, lineProgram, files = 64, 96, 144, 160, 176, 184, 192
	parts := map[int]any{
		0:           []uint32{magic, 8<<24 | 1<<16, 1, 0},
		function:    []uint32{0x1000, 0, name, 0, 0, 0, fileProgram, lineProgram, 0, 0},
		name:        []byte("main.work"),
		file:        []byte("/src/main.go"),
		fileProgram: []byte{4, 24},
		lineProgram: []byte{16, 8, 4, 16},
		files:       []uint32{2, file},
	}
	if magic == go12 {
		parts[16] = []uint64{0x1000, function, 0x1018, files}
	} else {
		parts[16] = []uint64{0, 0, files, 0, 0, functions}
		parts[functions] = []uint64{0x1000, function - functions, 0x1018}
	}
	table := make([]byte, 256)
	for offset, part := range parts {
		if _, err := binary.Encode(table[offset:], binary.LittleEndian, part); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

func TestTablesOfOldGoAgreeWithTheStandardLibrary(t *testing.T) {
	for _, magic := range []uint32{go12, go116} {
		table := oldGoTable(t, magic)
		reference, err := gosym.NewTable(nil, gosym.NewLineTable(table, 0x1000))
		if err != nil {
			t.Fatal(err)
		}
		r := NewReader(func(string) (*io.SectionReader, error) {
			return io.NewSectionReader(bytes.NewReader(table), 0, int64(len(table))), nil
		}, func(int) error { return nil })
		for addr, line := range map[uint64]int{0x1000: 7, 0x1007: 7, 0x1008: 9, 0x1017: 9} {
			want := Call{"main.work", "/src/main.go", line}
			if file, line, function := reference.PCToLine(addr); function == nil || (Call{function.Name, file, line}) != want {
				t.Fatalf("%#x: the table is not as Go writes it: %s:%d", magic, file, line)
			}
			if calls, err := r.GoCalls(addr, 0x1000); err != nil || len(calls) != 1 || calls[0] != want {
				t.Errorf("%#x at %#x: got %v, %v; want %v", magic, addr, calls, err, want)
			}
		}
		for _, outside := range []uint64{0xfff, 0x1018} {
			if calls, err := r.GoCalls(outside, 0x1000); calls != nil || err != nil {
				t.Errorf("%#x at %#x: got %v, %v", magic, outside, calls, err)
			}
		}
	}
}

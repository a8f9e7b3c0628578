package code

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"
)

func decodeHex(t *testing.T, arch, text string) Function {
	t.Helper()
	raw, _ := hex.DecodeString(text)
	f, err := Decode(arch, 0x401000, raw)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Each case is judged by its last instruction.
func TestInstructions(t *testing.T) {
	for _, c := range []struct {
		arch, source, text string
		want               Instruction
	}{
		{"amd64", "endbr64", "f30f1efa", Instruction{Flow: Padding}},
		{"amd64", "addr32 call .+0x16", "67e810000000", Instruction{Flow: Call, Target: 0x401016}},
		{"amd64", "call *0x10(%rip)", "ff1510000000", Instruction{Flow: Call, Target: 0x401016}},
		{"amd64", "call *-0x18(%rbx)", "ff53e8", Instruction{Flow: Dispatch, Fields: []int64{-24}, Reads: true, Kept: 6}},
		{"amd64", "jmp *%rax", "ffe0", Instruction{Flow: Switch}},
		{"amd64", "lea 0x1a0(%rbx),%rax", "488d83a0010000", Instruction{Fields: []int64{416}, Kept: 6}},
		{"amd64", "mov 0x18(%rsp),%rax", "488b442418", Instruction{}},
		{"amd64", "mov $0x566f960,%edi", "bf60f96605", Instruction{Global: 0x566f960}},
		{"arm64", "bl .-4", "ffffff97", Instruction{Flow: Call, Target: 0x400ffc}},
		{"arm64", "cbz x0, .+8", "400000b4", Instruction{Flow: Branch, Target: 0x401008}},
		{"arm64", "ldp x0, x1, [x23, #32]", "e00642a9", Instruction{Fields: []int64{32, 40}, Reads: true}},
		{"arm64", "add x19, x0, #512; ldur x0, [x19, #-88]", "1300089160825af8", Instruction{Fields: []int64{424}, Reads: true}},
		{"arm64", "adrp x1, .; ldr x1, [x1, #16]; blr x1", "01000090210840f920003fd6", Instruction{Flow: Call, Target: 0x401010}},
		{"arm64", "ldr x1, [x1, #16]; blr x1", "210840f920003fd6", Instruction{Flow: Dispatch}},
	} {
		f := decodeHex(t, c.arch, c.text)
		got := f[len(f)-1]
		if got.Address, got.Next = 0, 0; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.source, got, c.want)
		}
	}
}

func TestSwitchReachesWhatNothingElseDoes(t *testing.T) {
	// je 4; jmp *%rax; nop; ret; ret
	f := decodeHex(t, "amd64", "7404ffe090c3c3")
	if got := f.Successors(); !slices.Equal(got[0], []int{4, 1}) || !slices.Equal(got[1], []int{3}) {
		t.Errorf("got %v", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte{0x74, 0x04, 0xff, 0xe0, 0x90, 0xc3, 0xc3, 0xc4})
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, arch := range []string{"amd64", "arm64"} {
			function, err := Decode(arch, 0, text)
			if err != nil || len(text) == 0 {
				continue
			}
			if end := function[len(function)-1].Next; end != uint64(len(text)) || len(function.Successors()) != len(function) {
				t.Errorf("%s: decoded %d of %d bytes", arch, end, len(text))
			}
		}
	})
}

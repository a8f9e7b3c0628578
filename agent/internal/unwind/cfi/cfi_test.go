package cfi

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

// image is a file in memory that may take a million steps.
type image struct {
	*bytes.Reader
	steps int
}

func imageOf(data []byte) *image { return &image{Reader: bytes.NewReader(data)} }

func (i *image) Spend(steps int) error {
	i.steps += steps
	if i.steps > 1<<20 {
		return errors.New("too many steps")
	}
	return nil
}

// words is a stack.
type words map[uint64]uint64

func (w words) Word(addr uint64) (uint64, bool) {
	word, ok := w[addr]
	return word, ok
}

// mirror is a stack in which each word holds its own address.
type mirror struct{}

func (mirror) Word(addr uint64) (uint64, bool) { return addr, true }

// In the C library, every address below the data is its own file offset.
func TestAgreesWithReadelfOnTheCLibrary(t *testing.T) {
	name, err := exec.Command("gcc", "-print-file-name=libc.so.6").Output()
	if err != nil {
		t.Fatal(err)
	}
	path := strings.TrimSpace(string(name))
	listing, _ := exec.Command("readelf", "--debug-dump=frames-interp,no-follow-links", path).Output()
	data, _ := os.ReadFile(path)
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	indexed, err := NewTable(imageOf(data), file.Section(".eh_frame_hdr").Addr)
	if err != nil {
		t.Fatal(err)
	}
	scanned, err := ScanTable(imageOf(data), file.Section(".eh_frame").Addr, file.Section(".eh_frame").Size)
	if err != nil {
		t.Fatal(err)
	}

	arch, bases := AMD64, map[string]int{"rsp": 7, "rbp": 6}
	if file.Machine == elf.EM_AARCH64 {
		arch, bases = ARM64, map[string]int{"sp": 31, "x29": 29}
	}
	// A row lists an address, the CFA, and last where the return address is saved.
	rows := map[uint64][]string{}
	var end uint64
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		if strings.Contains(line, " CIE") || strings.Contains(line, " FDE ") {
			_, last, _ := strings.Cut(line, "..")
			end, _ = strconv.ParseUint(strings.TrimSpace(last), 16, 64)
		} else if len(fields) > 2 {
			if addr, err := strconv.ParseUint(fields[0], 16, 64); err == nil && addr < end {
				rows[addr] = fields
			}
		}
	}
	compared := 0
	for addr, fields := range rows {
		base, distance, _ := strings.Cut(fields[1], "+")
		offset, _ := strconv.ParseUint(distance, 10, 64)
		var saved uint64
		if _, err := fmt.Sscanf(fields[len(fields)-1], "c-%d", &saved); err != nil || bases[base] == 0 {
			continue
		}
		for _, table := range []Table{indexed, scanned} {
			var regs Registers
			regs.Set(arch.SP, 1<<20)
			regs.Set(arch.FP, 2<<20)
			cfa, _ := regs.Get(bases[base])
			row, err := table.Row(imageOf(data), addr)
			if err == nil {
				err = row.Step(arch, &regs, mirror{})
			}
			if err != nil || regs.PC != cfa+offset-saved {
				t.Fatalf("%v: return address at %#x, %v", fields, regs.PC, err)
			}
		}
		compared++
	}
	if compared < 5000 {
		t.Errorf("only %d rows compared", compared)
	}
}

// ehFrame builds an .eh_frame with one function, at 0x1000 to 0x1100.
func ehFrame(codeAlign, returnColumn byte, prelude, body []byte) []byte {
	record := func(parts ...[]byte) []byte {
		joined := slices.Concat(parts...)
		return append(binary.LittleEndian.AppendUint32(nil, uint32(len(joined))), joined...)
	}
	cie := record([]byte{0, 0, 0, 0, 1, 'z', 'R', 0, codeAlign, 0x78, returnColumn, 1, 0x03}, prelude)
	return append(cie, record([]byte{byte(len(cie) + 4), 0, 0, 0, 0, 0x10, 0, 0, 0, 1, 0, 0, 0}, body)...)
}

func rowAt(t *testing.T, data []byte, addr uint64) *Row {
	t.Helper()
	table, _ := ScanTable(imageOf(data), 0, uint64(len(data)))
	row, err := table.Row(imageOf(data), addr)
	if err != nil {
		t.Fatal(err)
	}
	return row
}

// paciasp; stp x29, x30, [sp, #-48]!; mov x29, sp
var arm64Function = ehFrame(4, 30, []byte{0x0c, 31, 0}, []byte{0x41, 0x2d, 0x41, 0x0e, 48, 0x80 | 29, 6, 0x80 | 30, 5})

func TestARM64(t *testing.T) {
	stack := words{0x7000: 0x7100, 0x7008: 0x002a_0000_0040_1234}
	for name, c := range map[string]struct {
		addr  uint64
		known map[int]uint64
		sp    uint64
		err   error
	}{
		"on entry":                   {addr: 0x1000, known: map[int]uint64{31: 0x7030, 30: 0x401234}, sp: 0x7030},
		"without the link register":  {addr: 0x1000, known: map[int]uint64{31: 0x7030}, err: ErrRegister},
		"with a signed return":       {addr: 0x1010, known: map[int]uint64{31: 0x7000}, sp: 0x7030},
		"reached by a frame pointer": {addr: 0x1010, known: map[int]uint64{29: 0x7000}, sp: 0x7030},
	} {
		var regs Registers
		for column, value := range c.known {
			regs.Set(column, value)
		}
		err := rowAt(t, arm64Function, c.addr).Step(ARM64, &regs, stack)
		if sp, _ := regs.Get(ARM64.SP); !errors.Is(err, c.err) || err == nil && (regs.PC != 0x401234 || sp != c.sp) {
			t.Errorf("%s: pc %#x, sp %#x, %v", name, regs.PC, sp, err)
		}
	}
}

// The CFA of a PLT entry is rsp+8, and 8 more from the entry's eleventh byte on.
var pltFunction = ehFrame(1, 16, []byte{0x0c, 7, 8, 0x80 | 16, 1},
	[]byte{0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22})

func TestExpression(t *testing.T) {
	for pc, want := range map[uint64]uint64{0x1016: 0x7000, 0x101b: 0x7008} {
		regs := Registers{PC: pc}
		regs.Set(AMD64.SP, 0x7000)
		if err := rowAt(t, pltFunction, pc).Step(AMD64, &regs, mirror{}); err != nil || regs.PC != want {
			t.Errorf("at %#x: return address at %#x, %v; want %#x", pc, regs.PC, err, want)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add(arm64Function, uint16(0x1010))
	f.Add(pltFunction, uint16(0x1010))
	f.Add(append([]byte{1, 0x1b, 3, 0x3b, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0x10, 0, 0, 42, 0, 0, 0}, pltFunction...), uint16(0x1000))
	f.Fuzz(func(t *testing.T, data []byte, addr uint16) {
		rig.AllocatesAtMost(t, 64<<20, func() { stepAnywhere(t, data, addr) })
	})
}

func stepAnywhere(t *testing.T, data []byte, addr uint16) {
	scanned, _ := ScanTable(imageOf(data), 0, uint64(len(data)))
	tables := []Table{scanned}
	if table, err := NewTable(imageOf(data), 0); err == nil {
		tables = append(tables, table)
	}
	for _, table := range tables {
		row, err := table.Row(imageOf(data), uint64(addr))
		if err != nil {
			continue
		}
		if uint64(addr) < row.Start || uint64(addr) >= row.End {
			t.Errorf("%#x is outside %#x to %#x", addr, row.Start, row.End)
		}
		for _, arch := range []*Arch{AMD64, ARM64} {
			regs := Registers{PC: 1}
			regs.Set(arch.SP, 0x7000)
			if row.Step(arch, &regs, mirror{}) != nil && regs.PC != 1 {
				t.Error("a failed step moved the pc")
			}
		}
	}
}

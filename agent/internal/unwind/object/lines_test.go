package object

import (
	"debug/elf"
	"debug/gosym"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

// expectAddr2line compares the files and lines of seeded addresses, and of the calls inlined there, with
// what binutils finds in a reference that has the same code.
func expectAddr2line(t *testing.T, program, reference string, addresses int) {
	file := must(Parse(must(os.Open(program))))
	defer file.Close() //nolint:errcheck // only read
	text, random := file.sections[".text"], rand.New(rand.NewPCG(1, 2))
	var input []string
	for range addresses {
		input = append(input, fmt.Sprintf("%#x", text.Addr+random.Uint64N(text.Size)))
	}
	cmd := exec.Command("addr2line", "--addresses", "--inlines", "-e", reference)
	cmd.Stdin = strings.NewReader(strings.Join(input, "\n"))
	place := regexp.MustCompile(`(?m)^(.*):([1-9]\d*)`)
	compared := 0
	for _, answer := range strings.Split("\n"+string(must(cmd.Output())), "\n0x")[1:] {
		var addr uint64
		must(fmt.Sscanf(answer, "%x", &addr))
		var got, want []string
		for _, match := range place.FindAllStringSubmatch(answer, -1) {
			want = append(want, path.Clean(match[1])+":"+match[2])
		}
		calls, err := file.Calls(addr)
		for _, call := range calls {
			if call.Line > 0 {
				got = append(got, fmt.Sprint(path.Clean(call.File), ":", call.Line))
			}
			if len(calls) > 1 && call.Function == "" {
				t.Errorf("%#x: no function in %v", addr, calls)
			}
		}
		if len(want) == 0 {
			continue // padding between functions
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%#x: got %v, %v; want %v", addr, got, err, want)
		}
		compared++
	}
	if compared < addresses/3 {
		t.Errorf("only %d addresses compared", compared)
	}
}

func TestLinesAgreeWithAddr2line(t *testing.T) {
	// addr2line misreads some of DWARF 5, so the reference is always built with version 4.
	for code, formats := range map[string][]string{
		"-O2":                 {"-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gdwarf64", "-gz", "-Wl,--compress-debug-sections=zstd", "-fdebug-types-section"},
		"-flto":               {"-gdwarf-5"},
		"-ffunction-sections": {"-gdwarf-4", "-gdwarf-5"},
	} {
		const source = "../testdata/spin.cc"
		reference := rig.Compile(t, source, code, "-gdwarf-4")
		for _, format := range formats {
			t.Run(code+" "+format, func(t *testing.T) { expectAddr2line(t, rig.Compile(t, source, code, format), reference, 300) })
		}
	}
}

func TestGoLinesAgreeWithTheStandardLibrary(t *testing.T) {
	program := filepath.Join(t.TempDir(), "gospin")
	rig.Output(t, "go", "build", "-o", program, "../testdata/gospin/main.go")
	file := must(Parse(must(os.Open(program))))
	defer file.Close() //nolint:errcheck // only read
	parsed := must(elf.NewFile(file))
	text := parsed.Section(".text")
	table := must(gosym.NewTable(nil, gosym.NewLineTable(must(parsed.Section(".gopclntab").Data()), text.Addr)))
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		addr := text.Addr + random.Uint64N(text.Size)
		name, line, function := table.PCToLine(addr)
		calls, err := file.Calls(addr)
		if line <= 0 {
			continue // padding between functions
		}
		if err != nil || len(calls) != 1 || calls[0].File != name || calls[0].Line != line || calls[0].Function != file.readable(function.Name) {
			t.Fatalf("%#x: got %v, %v; want %s at %s:%d", addr, calls, err, function.Name, name, line)
		}
	}
}

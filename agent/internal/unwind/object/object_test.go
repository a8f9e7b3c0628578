package object

import (
	"cmp"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/loopscope/loopscope/agent/internal/unwind/lines"
	"github.com/loopscope/loopscope/internal/rig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t testing.TB, flags ...string) string {
	library := filepath.Join(t.TempDir(), "tiny.so")
	cmd := exec.Command("gcc", "-O2", "-g", "-ffunction-sections", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--build-id", "-x", "c", "-o", library, "-")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdin = strings.NewReader("static inline int twice(volatile int *n) {\nreturn *n * 2; }\nint outer(int *n) { return twice(n) + 1; }\nint other(void) { return 0; }")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return library
}

func nothing(string) (Source, error) { return nil, os.ErrNotExist }

func TestSymbolsAgreeWithTheStandardLibrary(t *testing.T) {
	path := strings.TrimSpace(string(must(exec.Command("gcc", "-print-file-name=libc.so.6").Output())))
	file := must(Parse(must(os.Open(path))))
	defer file.Close() //nolint:errcheck // only read
	addresses := map[string]map[uint64]bool{}
	for _, s := range must(must(elf.NewFile(file)).DynamicSymbols()) {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 {
			if addresses[s.Name] == nil {
				addresses[s.Name] = map[uint64]bool{}
			}
			addresses[s.Name][s.Value] = true
		}
	}
	for name := range addresses {
		s, _ := file.Lookup(name)
		last, _ := file.SymbolAt(s.Address + s.Size - 1)
		past, _ := file.SymbolAt(s.Address + s.Size)
		if s.Name != name || last.Address != s.Address || past.Address == s.Address {
			t.Errorf("%s is %+v, its last byte %+v, the next %+v", name, s, last, past)
		}
	}
	if _, ok := file.Lookup("no_such_symbol"); ok || len(addresses) < 1000 {
		t.Errorf("found what is not there, or only %d functions", len(addresses))
	}
}

func TestReadable(t *testing.T) {
	file := &File{allowance: NewAllowance()}
	for symbol, want := range map[string]string{
		"_ZN4shop5Index7rebuildEv.cold":             "shop::Index::rebuild",
		"_ZN4shop7rebuild17h0123456789abcdefE":      "shop::rebuild",
		"_RNvCs15kBYyAo9fc_7mycrate7example":        "mycrate::example",
		"gc_collect_main.lto_priv.0.cold":           "gc_collect_main",
		"example.com/shop.(*Index).Rebuild.func1.2": "example.com/shop.(*Index).Rebuild.func1.2",
		"_Z\xff": "_Z\uFFFD",
	} {
		if got := file.readable(symbol); got != want {
			t.Errorf("%q: got %q, want %q", symbol, got, want)
		}
	}
}

// examine asks a file everything about an address, and returns the first reason for a missing answer.
func examine(t *testing.T, file *File, addr uint64) error {
	if s, ok := file.Lookup("outer"); ok && s.Name != "outer" {
		t.Errorf("asked for outer, got %q", s.Name)
	}
	site := file.Site(addr)
	calls, err := file.Calls(addr)
	for _, call := range append(slices.Clone(calls), lines.Call{Function: site.Function}) {
		if !utf8.ValidString(call.Function) {
			t.Errorf("%#v is not text", call)
		}
	}
	return cmp.Or(site.RulesError, site.SymbolsError, err)
}

// memoryCap is the most that a file may make its reader allocate, garbage included.
const memoryCap = 96 << 20

func FuzzFile(f *testing.F) {
	for _, flag := range []string{"-gdwarf-5", "-gdwarf-4", "-gz"} {
		data := must(os.ReadFile(compile(f, flag)))
		outer, _ := must(Parse(InMemory(data))).Lookup("outer")
		f.Add(data, outer.Address)
		f.Add(data[:len(data)/2], outer.Address)
	}
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		rig.AllocatesAtMost(t, memoryCap, func() {
			if file, err := new(Cache).Open(InMemory(data), "/tiny.so", NewAllowance(), nothing); err == nil {
				_ = examine(t, file, addr) // any reason will do
			}
		})
	})
}

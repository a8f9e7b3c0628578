package object

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t testing.TB) string {
	library := filepath.Join(t.TempDir(), "tiny.so")
	cmd := exec.Command("gcc", "-O2", "-g", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--build-id", "-x", "c", "-o", library, "-")
	cmd.Stdin = strings.NewReader("static inline int twice(volatile int *n) {\nreturn *n * 2; }\nint outer(int *n) { return twice(n) + 1; }")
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
	for _, s := range must(file.elf.DynamicSymbols()) {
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
	for symbol, want := range map[string]string{
		"_ZN4shop5Index7rebuildEv.cold":             "shop::Index::rebuild",
		"_ZN4shop7rebuild17h0123456789abcdefE":      "shop::rebuild",
		"_RNvCs15kBYyAo9fc_7mycrate7example":        "mycrate::example",
		"gc_collect_main.lto_priv.0.cold":           "gc_collect_main",
		"example.com/shop.(*Index).Rebuild.func1.2": "example.com/shop.(*Index).Rebuild.func1.2",
		"_Z\xff": "_Z\uFFFD",
	} {
		if got := readable(symbol); got != want {
			t.Errorf("%q: got %q, want %q", symbol, got, want)
		}
	}
}

func TestFileTruncatedWhileMapped(t *testing.T) {
	path := compile(t)
	file := must(Parse(must(os.Open(path))))
	defer file.Close() //nolint:errcheck // only read
	outer, _ := file.Lookup("outer")
	if calls := file.calls(outer.Address); len(calls) != 2 || calls[0].Function != "twice" || calls[0].Line != 2 || calls[1].Line != 3 {
		t.Fatalf("got %v, want twice inlined in outer", calls)
	}
	must(0, os.Truncate(path, 0))
	if calls := file.calls(outer.Address); calls != nil {
		t.Errorf("got %v from an empty file", calls)
	}
}

func TestCacheDropsAFileThatWasOverwritten(t *testing.T) {
	var cache Cache
	defer cache.Close()
	path := compile(t)
	must(0, os.WriteFile(path+".copy", must(os.ReadFile(path)), 0o644))
	acquire := func(name string) *File { return must(cache.Acquire(must(os.Open(name)), name, nothing)) }

	first := acquire(path)
	cache.Release(first)
	if acquire(path+".copy") != first {
		t.Error("a copy is not shared")
	}
	must(0, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	if acquire(path+".copy") == first {
		t.Error("a copy is read through a file that has changed")
	}
}

func TestCacheUnloadsTablesPastItsBudget(t *testing.T) {
	var cache Cache
	defer cache.Close()
	var files []*File
	for _, path := range []string{compile(t), "/bin/sh"} {
		files = append(files, must(cache.Acquire(must(os.Open(path)), path, nothing)))
		files[len(files)-1].Warm()
	}
	if cache.trim(1); files[0].weight.Load() != 0 || files[1].weight.Load() == 0 {
		t.Errorf("the older file weighs %d, the newer %d", files[0].weight.Load(), files[1].weight.Load())
	}
	if outer, _ := files[0].Lookup("outer"); len(files[0].Site(outer.Address).Calls()) != 2 {
		t.Error("unloaded tables are not loaded again")
	}
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

func FuzzFile(f *testing.F) {
	path := compile(f)
	data := must(os.ReadFile(path))
	outer, _ := must(Parse(inMemory{bytes.NewReader(data)})).Lookup("outer")
	f.Add(data, outer.Address)
	f.Add(data[:len(data)/2], outer.Address)
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		file, err := Parse(inMemory{bytes.NewReader(data)})
		if err != nil {
			return
		}
		file.findDebug("/tiny.so", nothing)
		if s, ok := file.Lookup("outer"); ok && s.Name != "outer" {
			t.Errorf("asked for outer, got %q", s.Name)
		}
		site := file.Site(addr)
		for _, call := range append(site.Calls(), Call{Function: site.Function}) {
			if !utf8.ValidString(call.Function) || !utf8.ValidString(call.File) {
				t.Errorf("%#v is not text", call)
			}
		}
	})
}

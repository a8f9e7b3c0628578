package object

import (
	"os"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, cache *Cache, allowance *Allowance, path string) *File {
	t.Helper()
	file := must(cache.Open(must(os.Open(path)), path, allowance, nothing))
	t.Cleanup(func() { must(0, file.Close()) })
	return file
}

// copies returns two files with the same contents, and the address of their function.
func copies(t *testing.T) (first, second string, outer uint64) {
	first = compile(t)
	data := must(os.ReadFile(first))
	must(0, os.WriteFile(first+".copy", data, 0o644))
	symbol, _ := must(Parse(InMemory(data))).Lookup("outer")
	return first, first + ".copy", symbol.Address
}

func expectWhole(t *testing.T, file *File, outer uint64) {
	t.Helper()
	site := file.Site(outer)
	calls, err := file.Calls(outer)
	if site.Row == nil || site.Symbol != "outer" || err != nil || len(calls) != 2 || calls[0].Function != "twice" || calls[1].Line != 3 {
		t.Errorf("got %+v and %v, %v; want twice inlined in outer", site, calls, err)
	}
}

func TestTablesOutliveTheirFileAndHoldNone(t *testing.T) {
	var cache Cache
	first, second, outer := copies(t)
	file := open(t, &cache, NewAllowance(), first)
	expectWhole(t, file, outer)
	site := file.Site(outer)
	must(0, file.Close())

	held := string(must(os.ReadFile("/proc/self/maps")))
	for _, fd := range must(os.ReadDir("/proc/self/fd")) {
		name, _ := os.Readlink("/proc/self/fd/" + fd.Name())
		held += name
	}
	if strings.Contains(held, first) {
		t.Error("a closed file is still open or mapped")
	}
	next := open(t, &cache, NewAllowance(), second)
	if next.Site(outer) != site || next.Site(outer+1).Symbol != "outer" {
		t.Error("a copy does not share the tables, or cannot use them")
	}
}

func TestOneFilesMishapIsNotShared(t *testing.T) {
	for name, spoil := range map[string]func(file *File, path string){
		"closed":    func(file *File, _ string) { must(0, file.Close()) },
		"truncated": func(_ *File, path string) { must(0, os.Truncate(path, 0)) },
		"overdrawn": func(file *File, _ string) { overdraw(file.allowance) },
	} {
		t.Run(name, func(t *testing.T) {
			var cache Cache
			first, second, outer := copies(t)
			file := open(t, &cache, NewAllowance(), first)
			spoil(file, first)
			if err := examine(t, file, outer); err == nil || file.Site(outer).Symbol != "" {
				t.Errorf("got %+v, %v", file.Site(outer), err)
			}
			expectWhole(t, open(t, &cache, NewAllowance(), second), outer)
		})
	}
}

func TestFileThatMayDifferKeepsTablesOfItsOwn(t *testing.T) {
	var cache Cache
	first, second, outer := copies(t)
	touched := open(t, &cache, NewAllowance(), first)
	must(0, os.Chtimes(first, time.Time{}, time.Now().Add(time.Hour)))
	inMemory := func() *File {
		return must(cache.Open(InMemory(must(os.ReadFile(first))), first, NewAllowance(), nothing))
	}
	sites := map[*Site]bool{}
	for _, file := range []*File{touched, inMemory(), inMemory(), open(t, &cache, NewAllowance(), second)} {
		expectWhole(t, file, outer)
		sites[file.Site(outer)] = true
		sites[file.Site(outer)] = true
	}
	if len(sites) != 4 {
		t.Errorf("four files gave %d descriptions of one address", len(sites))
	}
}

func overdraw(a *Allowance) {
	a.charge(burstSteps)
	a.charge(burstSteps)
}

func TestCacheDropsTablesPastItsBudget(t *testing.T) {
	var cache Cache
	first, _, outer := copies(t)
	file, other := open(t, &cache, NewAllowance(), first), open(t, &cache, NewAllowance(), "/bin/sh")
	site := file.Site(outer)
	for i := range uint64(10) {
		must(cached(other, "large", i, func() (int, int, error) { return 0, budget / 2, nil }))
		if cache.size > fileBudget {
			t.Fatalf("the cache holds %d bytes", cache.size)
		}
	}
	if file.Site(outer) == site || cache.size > budget {
		t.Errorf("the oldest table was kept, or the cache holds %d bytes", cache.size)
	}
	expectWhole(t, file, outer)
}

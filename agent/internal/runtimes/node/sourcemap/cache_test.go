package sourcemap

import (
	"encoding/base64"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"
)

const smallMap = `{"sources":["a.ts"],"mappings":"AAAA"}`

// onDisk writes a script and its map.
func onDisk(t *testing.T, sourceMap string) Script {
	t.Helper()
	const text = "let é𠀀;\n"
	s := Script{File: t.TempDir() + "/a.js", URL: "a.js.map?v=1"}
	for _, unit := range utf16.Encode([]rune(text)) {
		s.Sum = s.Sum.Add(unit)
	}
	must(t, os.WriteFile(s.File, []byte("\uFEFF"+text), 0o644))
	must(t, os.WriteFile(s.File+".map", []byte(sourceMap), 0o644))
	return s
}

func inline(file, body string) Script {
	return Script{File: file, URL: "data:application/json;base64,", Inline: func() (io.Reader, int) { return strings.NewReader(body), len(body) }}
}

func expect(t *testing.T, l *Loader, s Script, want error) {
	t.Helper()
	if _, err := l.Request(s).Wait(time.Now()); !errors.Is(err, want) {
		t.Fatalf("%s gave %v, want %v", s.File, err, want)
	}
}

func TestMapIsReadOnceAndClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache
		var opened []*os.File
		open := func(name string) (*os.File, error) {
			file, err := os.Open(name)
			opened = append(opened, file)
			return file, err
		}
		s := onDisk(t, smallMap)
		expect(t, cache.Loader(open), s, nil)
		expect(t, cache.Loader(open), s, nil)
		if len(opened) != 2 {
			t.Errorf("%d files were opened, want a script and its map", len(opened))
		}
		for _, file := range opened {
			if file.Close() == nil {
				t.Errorf("%s was left open", file.Name())
			}
		}
	})
}

func TestInlineMapMayHaveTextAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for padding := range 3 {
			for _, after := range []string{"", "\r\n", " */", "\n//# sourceURL=a.js"} {
				body := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(" ", padding) + smallMap))
				expect(t, new(Cache).Loader(nil), inline("a.js", body+after), nil)
			}
		}
	})
}

func TestFailuresAreNotSharedAndAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache
		l, s := cache.Loader(os.Open), onDisk(t, "<html>")
		expect(t, l, s, errSyntax)
		must(t, os.Truncate(s.File+".map", maxFile+1))
		expect(t, l, s, errSyntax)
		expect(t, cache.Loader(os.Open), s, errTooLarge)

		must(t, os.WriteFile(s.File+".map", []byte(smallMap), 0o644))
		must(t, os.WriteFile(s.File, nil, 0o644))
		time.Sleep(minRetry)
		expect(t, l, s, errChanged)
		if cache.size != 0 {
			t.Errorf("failures hold %d bytes", cache.size)
		}
	})
}

func TestReadingIsBoundedForAProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache
		l := cache.Loader(os.Open)
		sparse := func() Script {
			s := onDisk(t, "")
			must(t, os.Truncate(s.File+".map", maxFile))
			return s
		}
		for range readBurst / maxFile {
			expect(t, l, sparse(), errSyntax)
		}
		expect(t, l, sparse(), errReadBudget)
		expect(t, cache.Loader(os.Open), onDisk(t, smallMap), nil)
	})
}

func TestHungFileHoldsUpOnlyItsProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache
		answer := make(chan struct{})
		l, s := cache.Loader(func(name string) (*os.File, error) { <-answer; return os.Open(name) }), onDisk(t, smallMap)
		start := time.Now()
		expect(t, l, s, errLoading)
		expect(t, l, s, errLoading)
		expect(t, cache.Loader(os.Open), onDisk(t, smallMap), nil)
		if waited := time.Since(start); waited != patience {
			t.Errorf("waited %v", waited)
		}
		close(answer)
		synctest.Wait()
		expect(t, l, s, nil)
	})
}

func TestMapsInUseAreNotEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Two of these are too much for a process, and three for all.
		source := `"` + strings.Repeat("x", 1<<14) + `",`
		large := `{"mappings":"AAAA","sources":[` + strings.Repeat(source, 1100) + `""]}`
		a, b, c := onDisk(t, large), onDisk(t, large), onDisk(t, large)
		var cache Cache
		first, second, third := cache.Loader(os.Open), cache.Loader(os.Open), cache.Loader(os.Open)
		expect(t, first, a, nil)
		expect(t, first, b, errProcessMemory)
		expect(t, second, b, nil)
		expect(t, third, c, errTotalMemory)

		time.Sleep(idleTime + time.Second)
		must(t, os.Remove(a.File))
		expect(t, first, a, nil)
		expect(t, third, c, nil) // in place of b
		expect(t, first, a, nil)
	})
}

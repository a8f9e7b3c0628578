package sourcemap

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/loopscope/loopscope/internal/rig"
)

func unlimited(int) error { return nil }

// vlq writes the numbers of one segment.
func vlq(numbers ...int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	var text []byte
	for _, n := range numbers {
		bits := n << 1
		if n < 0 {
			bits = -n<<1 | 1
		}
		for ; bits >= 32; bits >>= 5 {
			text = append(text, alphabet[32|bits&31])
		}
		text = append(text, alphabet[bits])
	}
	return string(text)
}

// randomMap returns a map of so many lines, each with up to so many segments.
func randomMap(r *rand.Rand, lines, segments int) []byte {
	var sources, names, rows []string
	for i := range 300 {
		sources, names = append(sources, fmt.Sprintf("/src/<é𠀀>%d.ts", i)), append(names, fmt.Sprintf("n\"%d", i))
	}
	var source, line, name int
	move := func(field *int, odds, limit int) int {
		before := *field
		if r.IntN(odds) == 0 {
			*field = r.IntN(limit)
		}
		return *field - before
	}
	for range lines {
		var row []string
		for range r.IntN(segments) {
			fields := []int{1 + r.IntN(6)}
			if r.IntN(20) > 0 {
				fields = append(fields, move(&source, 30, len(sources)), move(&line, 4, 100_000), r.IntN(3))
				if r.IntN(3) == 0 {
					fields = append(fields, move(&name, 1, len(names)))
				}
			}
			row = append(row, vlq(fields...))
		}
		rows = append(rows, strings.Join(row, ","))
	}
	// Node.js misreads a segment without a source at the very end.
	mappings := strings.Join(rows, ";") + ";"
	text, _ := json.Marshal(map[string]any{"version": 3, "sources": sources, "names": names, "mappings": mappings, "sourcesContent": names})
	return text
}

const askNode = `
const map = new (require('module').SourceMap)(JSON.parse(require('fs').readFileSync(process.argv[1])));
const entries = [];
for (let line = 0; line < process.argv[2]; line++) for (let column = 0; column < process.argv[3]; column++) {
  const e = map.findEntry(line, column), exact = e.generatedLine === line && e.generatedColumn === column;
  entries.push({ at: { line, column }, file: e.originalSource, line: e.originalLine + 1 || 0, name: exact ? e.name : '' });
}
console.log(JSON.stringify(entries));`

func TestAgreesWithNode(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range []struct{ lines, segments int }{{1, 5000}, {400, 12}} {
		text, file := randomMap(r, shape.lines, shape.segments), t.TempDir()+"/map"
		must(t, os.WriteFile(file, text, 0o644))
		var entries []struct {
			At         Position
			File, Name string
			Line       int
		}
		answer := rig.Output(t, rig.Tool(t, "node24/bin/node"), "-e", askNode, file, fmt.Sprint(shape.lines), fmt.Sprint(4*shape.segments))
		must(t, json.Unmarshal([]byte(answer), &entries))
		m, err := parse(iotest.OneByteReader(strings.NewReader(string(text))), "/", unlimited)
		must(t, err)
		if len(m.blocks) < 2 || len(entries) == 0 {
			t.Fatalf("only %d blocks and %d positions", len(m.blocks), len(entries))
		}
		for _, want := range entries {
			if file, line, _ := m.Source(want.At); file != want.File || line != want.Line || m.Name(want.At) != want.Name {
				t.Fatalf("got %s:%d %q, want %+v", file, line, m.Name(want.At), want)
			}
		}
	}
}

func TestSectionsAnswerAsTheirMapsDo(t *testing.T) {
	const lines, segments, columns = 3, 40, 300
	r := rand.New(rand.NewPCG(3, 4))
	var sections []string
	alone := map[Position]*Map{}
	for i := range 20 {
		// Each begins on the last line of the one before, past its end.
		text, offset := randomMap(r, lines, segments), Position{i * (lines - 1), columns + r.IntN(50)}
		sections = append(sections, fmt.Sprintf(`{"offset": {"line": %d, "column": %d}, "map": %s}`, offset.Line, offset.Column, text))
		m, err := parse(strings.NewReader(string(text)), "/", unlimited)
		must(t, err)
		alone[offset] = m
	}
	r.Shuffle(len(sections), func(i, j int) { sections[i], sections[j] = sections[j], sections[i] })
	whole, err := parse(iotest.OneByteReader(strings.NewReader(`{"version":3,"sections":[`+strings.Join(sections, ",")+`]}`)), "/", unlimited)
	must(t, err)
	answer := func(m *Map, p Position) string { return fmt.Sprint(m.Source(p)) + m.Name(p) }
	for offset, m := range alone {
		for i := range lines * columns {
			inner := Position{i / columns, i % columns}
			outer := Position{offset.Line + inner.Line, inner.Column}
			if inner.Line == 0 {
				outer.Column += offset.Column
			}
			if got, want := answer(whole, outer), answer(m, inner); got != want {
				t.Fatalf("%v of the section at %v: got %s, want %s", inner, offset, got, want)
			}
		}
	}
}

func TestEmptySectionsCountTowardsTheMemory(t *testing.T) {
	left := 1 << 20
	_, err := parse(strings.NewReader(`{"sections":[`+strings.Repeat(`{"offset":{},"map":{}},`, 10_000)), "/", func(size int) error {
		left -= size
		if left < 0 {
			return errProcessMemory
		}
		return nil
	})
	if !errors.Is(err, errProcessMemory) {
		t.Errorf("got %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestForms(t *testing.T) {
	const rest = `"mappings":"AAAA"}`
	for text, want := range map[string]string{
		"\uFEFF {\n\"version\" : 3 , \"sources\" : [ \"a.ts\" ] , " + rest:                                             "/app/dist/a.ts:1",
		`{"x":{"y":["}",{"\"":-1e3}],"z":null},"names":null,"sources":["a.ts"],` + rest:                                "/app/dist/a.ts:1",
		`{"mappings":"AC\u002bBA","sources":[null,"..\/\ud840\udc00%20b.ts"],"sourceRoot":null}`:                       "/app/𠀀 b.ts:32",
		`{"sources":["a.ts"],"mappings":"UACA,VACA"}`:                                                                  "/app/dist/a.ts:3",
		`{"sourceRoot":"../src","sources":["a.ts"],` + rest:                                                            "/app/src/a.ts:1",
		`{"sourceRoot":"/src/","sources":["/abs/a.ts"],` + rest:                                                        "/abs/a.ts:1",
		`{"sourceRoot":"file:///src/","sources":["a.vue?type=script"],` + rest:                                         "/src/a.vue:1",
		`{"sourceRoot":"/src","sources":["webpack://shop/./a.ts?secret"],` + rest:                                      "webpack://shop/./a.ts:1",
		`{"sourceRoot":"https://u:secret@host/src?secret","sources":["a.ts#secret"],` + rest:                           "https://host/src/a.ts:1",
		`{"sourceRoot":"/src","sources":["//u:secret@host/100%?secret"],` + rest:                                       "/host/100%:1",
		`{"sourceRoot":"/src","sources":["data:text/javascript,secret"],` + rest:                                       "data::1",
		`{"sourceRoot":"` + strings.Repeat("x", 200_000) + `","sources":["a.ts"],` + rest:                              "…/a.ts:1",
		")]}'\n" + `{"sources":["a.ts"],` + rest:                                                                       "/app/dist/a.ts:1",
		")]}' and more {\r\n" + `{"sources":["a.ts"],` + rest:                                                          "/app/dist/a.ts:1",
		`{"sections":[{"map":{"sourceRoot":"../src","sources":["a.ts"],` + rest + `,"offset":{"line":0,"column":0}}]}`: "/app/src/a.ts:1",
		`{"sections":[{"offset":{},"map":{"sections":[{"offset":{},"map":{"sources":["a.ts"],` + rest + `}]}}]}`:       "/app/dist/a.ts:1",
		`{"sections":[{"offset":{"column":1},"map":{"sources":["a.ts"],` + rest + `}]}`:                                ":0",
		`{"sources":[],"mappings":"AoGAA"}`:                                                                            ":0",
	} {
		m, err := parse(strings.NewReader(text), "/app/dist", unlimited)
		must(t, err)
		if file, line, _ := m.Source(Position{}); fmt.Sprintf("%s:%d", file, line) != want {
			t.Errorf("%.100s gave %s:%d, want %s", text, file, line, want)
		}
	}
}

func TestBadMapsSayWhy(t *testing.T) {
	for text, want := range map[string]error{
		"":                  errTruncated,
		`{"mappings":"AAAA`: errTruncated,
		"<html>":            errSyntax,
		`{"x":"\u00zz"}`:    errSyntax,
		`{"version":2}`:     errVersion,
		`{"sections":[]}`:   errEmpty,
		`{"sections":[{"offset":{},"url":"a.map"}]}`:     errSection,
		`{"sections":[{"offset":{"line":-1}}]}`:          errSyntax,
		`{"sections":[{"offset":{"line":99999999999}}]}`: errSyntax,
		strings.Repeat(`{"sections":[{"map":`, 9):        errNesting,
		")]}'":                       errTruncated,
		`{"mappings":""}`:            errEmpty,
		`{"mappings":"AAA!"}`:        errMappings,
		`{"mappings":"AAAAAA"}`:      errMappings,
		`{"mappings":"AAAg"}`:        errMappings,
		`{"mappings":"ggggggggggA"}`: errMappings,
		`{"mappings":"DAAA"}`:        errMappings,
	} {
		if _, err := parse(strings.NewReader(text), "/", unlimited); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", text, err, want)
		}
	}
}

func TestMemoryIsForWhatIsKept(t *testing.T) {
	for name, text := range map[string]string{
		"a long root for many sources": `{"sourceRoot":"` + strings.Repeat("x", 200_000) + `","sources":[` + strings.Repeat(`"a",`, 20_000) + `"a"],"mappings":"AAAA"}`,
		"the sources' text":            `{"sourcesContent":["` + strings.Repeat(`let x;\n`, 1<<20) + `"],"mappings":"AAAA"}`,
		"mappings within one line":     `{"mappings":"` + strings.Repeat("CAAC,", 1<<20) + `"}`,
		"lines that are alike":         `{"mappings":"` + strings.Repeat("AACA;", 1<<20) + `"}`,
		"empty lines":                  `{"mappings":"` + strings.Repeat(";", 4<<20) + `AAAA"}`,
		"deep nesting":                 `{"x":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + `,"mappings":"AAAA"}`,
	} {
		t.Run(name, func(t *testing.T) {
			rig.AllocatesAtMost(t, 1<<20, func() {
				_, err := parse(strings.NewReader(text), "/", unlimited)
				must(t, err)
			})
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"version":3,"sourceRoot":"../src","sources":["a\u00e9.ts"],"names":["n"],"x":[{}],"mappings":"AAAA,SAAAA,C;AACA"}`, uint8(0), uint8(9))
	f.Add(`{"version":3,"sources":[],"mappings":"AoGAA;+/////DACA"}`, uint8(1), uint8(0))
	f.Add(")]}'\n"+`{"sections":[{"offset":{"line":1,"column":2},"map":{"sources":["a"],"mappings":"AAAA"}}]}`, uint8(1), uint8(2))
	f.Fuzz(func(t *testing.T, text string, line, column uint8) {
		rig.AllocatesAtMost(t, 2<<20+32*uint64(len(text)), func() {
			m, err := parse(strings.NewReader(text), "/app", unlimited)
			if err != nil {
				return
			}
			at := Position{int(line), int(column)}
			if file, original, ok := m.Source(at); ok && original < 1 || len(m.Name(at)) > 3*maxName {
				t.Errorf("got %q:%d, %q", file, original, m.Name(at))
			}
		})
	})
}

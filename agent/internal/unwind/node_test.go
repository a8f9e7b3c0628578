package unwind_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

const script = "testdata/spin.cjs"

// eachNode covers conda-forge's builds, which keep V8 in libnode, and the one on PATH, which as
// a rule is the official static build.
func eachNode(t *testing.T, test func(t *testing.T, node string)) {
	t.Run("path", func(t *testing.T) { test(t, "node") })
	for _, name := range []string{"node20", "node22", "node24", "node26"} {
		t.Run(name, func(t *testing.T) { test(t, rig.Tool(t, name+"/bin/node")) })
	}
}

func TestEveryTierOfV8HasItsLines(t *testing.T) {
	tiers := map[string][]string{
		"interpreter": {"--jitless"},
		"baseline":    {"--always-sparkplug", "--max-optimized-bytecode-size=0", "--no-maglev"},
		"maglev":      {"--maglev", "--no-turbofan", "--no-concurrent-recompilation"},
		"turbofan":    {"--no-maglev", "--no-concurrent-recompilation"},
	}
	eachNode(t, func(t *testing.T, node string) {
		for tier, flags := range tiers {
			run := func(t *testing.T, way string) *subject {
				return start(t, shared, slices.Concat([]string{node}, flags, []string{script, way})...)
			}
			t.Run(tier+"/calling", func(t *testing.T) {
				s := run(t, "warm")
				sample := s.until("a wait", func(s unwind.Sample) bool { return s.Blocked && has(s, "v8::internal::Builtin_AtomicsWait") })
				if want := marked(t, script, "nap", "relay", "warmThenBlock"); !begins(sample, want) {
					t.Errorf("got %v, want %v", sample.Frames, want)
				}
			})
			if tier != "maglev" { // which has exact lines only at its calls
				t.Run(tier+"/running", func(t *testing.T) {
					run(t, "crunch").expectOften(marked(t, script, "scramble", "fold", "crunch"))
				})
			}
		}
	})
}

func TestJavaScriptFrames(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		for way, functions := range map[string][]string{
			"unicode":  {"nap", "數える𠀀"},
			"inferred": {"nap", "handlers.onOrder"},
			"resumed":  {"nap", "resumed"},
			"worker":   {"scramble", "fold", "crunch"},
		} {
			t.Run(way, func(t *testing.T) {
				sample := start(t, shared, node, script, way).expect(marked(t, script, functions...))
				if runtimes.Of(&sample).Traits().Name != "node" || !sample.Interpreted || !has(sample, "uv_run") {
					t.Errorf("got %+v, want a Node.js stack that reaches uv_run", sample)
				}
			})
		}
		t.Run("regular expression", func(t *testing.T) {
			start(t, shared, node, script, "backtrack").expectOften(marked(t, script, "backtrack"))
		})
		t.Run("assembly", func(t *testing.T) {
			want := marked(t, script, "digest")
			start(t, shared, node, script, "digest").until("SHA-512", func(s unwind.Sample) bool { return begins(s, want) && len(s.Native) > 12 })
		})
		t.Run("module", func(t *testing.T) {
			const module = "testdata/módulo one.mjs"
			start(t, shared, node, module).expect(marked(t, module, "settle"))
		})
		t.Run("deep", func(t *testing.T) {
			sample := start(t, shared, node, script, "deep").expect(marked(t, script, "nap", "descend", "descend"))
			if !sample.Cut || len(sample.Frames) != unwind.MaxFrames || !has(sample, "uv_run") {
				t.Errorf("got %d frames, cut %v, outermost %v", len(sample.Frames), sample.Cut, sample.Outer)
			}
		})
		t.Run("old kernel", func(t *testing.T) {
			start(t, withoutIterator(t), node, script, "read").expect(marked(t, script, "readInput"))
		})
	})
}

const blocks = "require('fs').writeSync(1, `thread ${process.pid}\\n`); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);"

func write(t *testing.T, name, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(text), 0o644))
	return name
}

func TestLinesAreCountedAsJavaScriptCountsThem(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		var locals strings.Builder // so many that V8 keeps their names in a table
		for i := range 80 {
			name := "v" + strings.Repeat("x", i)
			locals.WriteString("let " + name + " = () => " + name + ";")
		}
		file := write(t, filepath.Join(t.TempDir(), "windows.js"),
			"\uFEFF// 𠀀 é\r\n\r\nfunction hold() {\r"+locals.String()+"\u2028"+blocks+"\r\n}\r\nhold();")
		start(t, shared, node, file).expect([]instrument.Frame{
			{Function: "hold", File: file, Line: 5}, {Function: "(anonymous)", File: file, Line: 7},
		})
	})
}

func TestSourceMaps(t *testing.T) {
	// The name at column 9 is priceCart, and the second line comes from line 101.
	const code = "function a(){\n" + blocks + "}\na();\n"
	const sourceMap = `{"version":3,"sources":["../src/cart.ts"],"names":["priceCart"],"mappings":"AAAA,SAAAA,CAAA;AAoGA;AACA"}`
	node := rig.Tool(t, "node24/bin/node")
	for name, link := range map[string]string{
		"beside": "out%20put.js.map\r\n",
		"inline": "data:application/json;charset=utf-8;base64," + base64.StdEncoding.EncodeToString([]byte(sourceMap)),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir+"/dist/out put.js.map", sourceMap)
			file := write(t, dir+"/dist/out put.js", code+"//# sourceMappingURL="+link)
			start(t, shared, node, file).expect([]instrument.Frame{{Function: "priceCart", File: dir + "/src/cart.ts", Line: 101}})
		})
	}
	t.Run("of a later release", func(t *testing.T) {
		dir := t.TempDir()
		write(t, dir+"/out.js.map", sourceMap)
		file := write(t, dir+"/out.js", code+"//# sourceMappingURL=out.js.map")
		s := start(t, shared, node, file)
		write(t, file, "\n"+code+"//# sourceMappingURL=out.js.map")
		s.expectOften([]instrument.Frame{{Function: "a", File: file, Line: 2}})
	})
}

func TestPackagesAreNotTheUsersCode(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/node_modules/slow/index.js", "module.exports = function parse() {"+blocks+"}")
	file := write(t, dir+"/app.js", "function load() { require('slow')(); }\nload();")
	sample := start(t, shared, "node", file).expect([]instrument.Frame{{Function: "load", File: file, Line: 1}})
	if !has(sample, "parse") {
		t.Errorf("the package's frame is missing from %v", sample.Frames)
	}
}

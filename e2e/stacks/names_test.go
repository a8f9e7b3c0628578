package stacks

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

const (
	// The URLs of these tests are names only. Nothing fetches them.
	secretURL, plainURL = "https://hunter2:hunter2@cdn.invalid/app.js?token=hunter2#hunter2", "https://cdn.invalid/app.js"
	// holds is a JavaScript function that stalls, in one line.
	holds = "(function hold() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 250); })"
)

var (
	longPath = "/" + strings.Repeat("folder/", 300) + "true.js"
	longTail = "…" + longPath[len(longPath)-1024+len("…"):]
)

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return name
}

// named is a stall in a function called hold, and what must be said of it.
type named struct {
	// Filename and Code, or URL, are for names.cjs.
	Filename string `json:"filename"`
	Code     string `json:"code"`
	URL      string `json:"url"`

	file, note string
}

// expectNames runs a program that stalls once for each case, and waits for a line after each.
// It checks the terminal, the report and OTLP.
func expectNames(t *testing.T, cases []named, command ...string) {
	t.Helper()
	receiver := otlptest.Start(t)
	l := rig.StartLoopscope(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL}, "run", append([]string{"--"}, command...)...)
	blamed := func(e instrument.Event) bool { return e.Culprit() != nil && e.Culprit().Function == "hold" }
	seen := map[string]bool{}
	for _, want := range cases {
		e := l.AwaitEvent("a stall in "+want.file, func(e instrument.Event) bool { return e.State == instrument.Ended && blamed(e) && !seen[e.ID] })
		seen[e.ID] = true
		if e.Culprit().File != want.file || e.StackNote != want.note {
			t.Errorf("got %q with the note %q, want %q with %q", e.Culprit().File, e.StackNote, want.file, want.note)
		}
		l.Send("next")
	}
	l.Wait()

	var otlp strings.Builder
	for _, span := range receiver.Spans("eventloop.stall") {
		fmt.Fprintln(&otlp, span.Attrs, span.Resource, span.Status().Message())
	}
	for _, record := range receiver.Logs("eventloop.stall") {
		fmt.Fprintln(&otlp, record.Attrs, record.Body().AsString())
	}
	report, _ := json.Marshal(l.Report())
	for where, text := range map[string]string{"the terminal": l.Output(), "the report": string(report), "OTLP": otlp.String()} {
		if strings.Contains(text, "hunter2") {
			t.Errorf("%s has a secret: %s", where, text)
		}
		for _, want := range cases {
			if !strings.Contains(text, filepath.Base(want.file)) {
				t.Errorf("%s does not name %s", where, want.file)
			}
		}
	}
}

func expectNodeNames(t *testing.T, cases ...named) {
	t.Helper()
	list, _ := json.Marshal(cases)
	expectNames(t, cases, "node", source("names.cjs"), writeFile(t, t.TempDir()+"/cases.json", string(list)))
}

// withInlineMap returns a script whose map has these fields.
func withInlineMap(fields string) string {
	text := `{"version":3,"mappings":"AAAA",` + fields + `}`
	return holds + "\n//# sourceMappingURL=data:application/json;base64," + base64.StdEncoding.EncodeToString([]byte(text))
}

func TestNamesOfScripts(t *testing.T) {
	module := writeFile(t, t.TempDir()+"/cart.mjs", "export default "+holds)
	expectNodeNames(t,
		named{Filename: secretURL, Code: holds, file: plainURL},
		named{Filename: "relative.js?token=hunter2", Code: holds + "\n//# sourceURL=" + secretURL, file: "relative.js"},
		named{URL: "file://" + module + "?token=hunter2#hunter2", file: module},
		named{URL: "data:text/javascript,/* hunter2 */ export default " + holds, file: "data:"},
		named{Filename: "/app/keyed.js", Code: `({ "./a.js?hunter2": () => { ` + holds + `(); } })["./a.js?hunter2"]`, file: "/app/keyed.js"},
		named{Filename: longPath, Code: holds, file: longTail},
	)
}

func TestNamesInSourceMaps(t *testing.T) {
	expectNodeNames(t,
		named{Filename: "/app/a.js", Code: withInlineMap(`"sources":["` + secretURL + `"]`), file: plainURL},
		named{Filename: "/app/b.js", Code: withInlineMap(`"sourceRoot":"` + secretURL + `","sources":["b.ts"]`), file: plainURL + "/b.ts"},
		named{Filename: "/app/c.js", Code: withInlineMap(`"sources":["` + longPath + `"]`), file: longTail},
		named{
			Filename: "/app/d.js", file: "…/d.ts",
			Code: withInlineMap(`"sourceRoot":"` + strings.Repeat("x", 200_000) + `","sources":[` + strings.Repeat(`"d.ts",`, 20_000) + `""]`),
		},
	)
}

func TestUnusableMapsAreNoted(t *testing.T) {
	dir := t.TempDir()
	linked := func(name, link, why string) named {
		code := holds + "\n//# sourceMappingURL=" + link
		file := writeFile(t, dir+"/"+name, code)
		return named{Filename: file, Code: code, file: file, note: "the source map of " + name + " is not used: " + why}
	}
	if err := os.Truncate(writeFile(t, dir+"/sparse.map", ""), 24<<30); err != nil {
		t.Fatal(err)
	}
	writer := holds + "\n;((name) => `\n//# sourceMappingURL=${name}`), " + holds
	expectNodeNames(t,
		linked("missing.js", "hunter2.map?hunter2", "no such file or directory"),
		linked("remote.js", secretURL, "it is not in a file"),
		linked("sparse.js", "sparse.map", "the file is over the limit of 256 MiB"),
		named{Filename: dir + "/bundler.js", Code: writer, file: dir + "/bundler.js"},
	)
}

// One line of 6 MB, whose map has 1.2 million mappings and as much again of the sources' text.
func TestLargeBundleHasItsLineInItsFirstStall(t *testing.T) {
	dir := t.TempDir()
	const before = 1_200_000
	code := "/*" + strings.Repeat("pads ", before) + "*/" + holds + "\n//# sourceMappingURL=bundle.js.map"
	writeFile(t, dir+"/bundle.js.map", `{"version":3,"sources":["vendor.ts","cart.ts"],"sourcesContent":["`+strings.Repeat(`x;\n`, before)+
		`"],"mappings":"`+strings.Repeat("KACA,", before)+`CCAA"}`)
	expectNodeNames(t, named{Filename: writeFile(t, dir+"/bundle.js", code), Code: code, file: dir + "/cart.ts"})
}

func TestNamesOfPythonCode(t *testing.T) {
	program := writeFile(t, t.TempDir()+"/names.py", fmt.Sprintf(`
import asyncio, sys, time
async def main():
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    for name in [%q, %q]:
        exec(compile("def hold(): time.sleep(0.25)", name, "exec"), globals())
        await asyncio.sleep(0.005)
        hold()
        await lines.readline()
asyncio.run(main())`, secretURL, longPath))
	expectNames(t, []named{{file: plainURL}, {file: longTail}}, rig.Python, program)
}

func TestNamesInDebugInformation(t *testing.T) {
	for name, want := range map[string]string{"/" + secretURL: "/" + plainURL, longPath: longTail} {
		program := writeFile(t, t.TempDir()+"/names.c", fmt.Sprintf(`#include <unistd.h>
#include <uv.h>
static void next(uv_poll_t *input, int status, int events) { uv_poll_stop(input); }
#line 1 %q
static void hold(uv_timer_t *timer) { usleep(250000); }
int main(void) {
  uv_timer_t timer; uv_poll_t input;
  uv_timer_init(uv_default_loop(), &timer); uv_timer_start(&timer, hold, 50, 0);
  uv_poll_init(uv_default_loop(), &input, 0); uv_poll_start(&input, UV_READABLE, next);
  return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}`, name))
		expectNames(t, []named{{file: want}}, rig.Compile(t, program, "-O0", "-luv"))
	}
}

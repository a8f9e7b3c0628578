package unwind_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/internal/rig"
)

const pythonScript = "testdata/spin.py"

func eachPython(t *testing.T, test func(t *testing.T, python string)) {
	t.Run("system", func(t *testing.T) { test(t, rig.Python) })
	for _, name := range []string{"python3.12", "python3.13", "python3.14"} {
		t.Run(name, func(t *testing.T) { test(t, rig.Tool(t, name+"/bin/python")) })
	}
}

func TestPythonFrames(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		for host, loop := range map[string]string{"asyncio": "BaseEventLoop.run_forever", "thread": "Thread._bootstrap", "uvloop": "uv_run"} {
			t.Run(host, func(t *testing.T) {
				sample := start(t, shared, python, pythonScript, "nap", host).expect(marked(t, pythonScript, "nap", "serve"))
				if runtimes.Of(&sample).Traits().Name != "python" || !sample.Interpreted || !has(sample, loop) {
					t.Errorf("got %+v, want a Python stack that reaches %s", sample, loop)
				}
			})
		}
		t.Run("running", func(t *testing.T) {
			start(t, shared, python, pythonScript, "crunch").expectOften(marked(t, pythonScript, "crunch", "serve"))
		})
		t.Run("unicode", func(t *testing.T) {
			start(t, shared, python, pythonScript, "unicode").expect(
				marked(t, pythonScript, "nap", "Lagerbestände.𠀀", "Lagerbestände.數える", "Lagerbestände.zählen"))
		})
		t.Run("deep", func(t *testing.T) {
			sample := start(t, shared, python, pythonScript, "deep").expect(marked(t, pythonScript, "nap", "descend", "descend"))
			if !sample.Cut || sample.Collecting || !has(sample, "BaseEventLoop.run_forever") {
				t.Errorf("cut %v, collecting %v, outermost %v", sample.Cut, sample.Collecting, sample.Outer)
			}
		})
		t.Run("collecting", func(t *testing.T) {
			want := marked(t, pythonScript, "collect")
			start(t, shared, python, pythonScript, "collect").until("a collection", func(s unwind.Sample) bool { return s.Collecting && begins(s, want) })
		})
	})
}

func TestPythonInItsOwnPIDNamespace(t *testing.T) {
	program := rig.Start(t, rig.Command("unshare", "--pid", "--fork", "--kill-child", rig.Tool(t, "python3.13/bin/python"), pythonScript, "nap"))
	if inner := program.Await("thread "); inner != "1" {
		t.Fatalf("its own id is %s", inner)
	}
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", program.PID()))
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	must(t, err)
	attach(t, shared, program, pid, pid).expect(marked(t, pythonScript, "nap", "serve"))
}

func TestUnknownRuntimeVersionGivesNativeFramesAndAReason(t *testing.T) {
	for reason, symbols := range map[string]string{
		"CPython 3.99 is not supported": `char _PyRuntime[2048] = {1}; extern const long Py_Version = 0x036300f0;`,
		"V8 99.1 is not supported": `int v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE = 1;
			int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1;`,
	} {
		header := write(t, t.TempDir()+"/runtime.h", `extern "C" {`+symbols+`}`)
		s := start(t, shared, rig.Compile(t, nativeSource, "-include", header), "block")
		sample := s.until("a wait", func(s unwind.Sample) bool { return has(s, "wait_for_input") })
		if !strings.HasPrefix(sample.Reason, reason) || sample.Interpreted || !sample.Complete {
			t.Errorf("got %+v, want the reason %q", sample, reason)
		}
	}
}

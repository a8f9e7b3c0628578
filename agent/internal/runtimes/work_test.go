package runtimes

import (
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// scripted makes a sample of frames that are written function@file, innermost first. Those after "…" are cut off.
func scripted(runtime Runtime, stack string) *unwind.Sample {
	s := &unwind.Sample{Language: runtime}
	frames := &s.Frames
	for word := range strings.FieldsSeq(stack) {
		function, file, isScript := strings.Cut(word, "@")
		f := instrument.Frame{Function: function, File: strings.NewReplacer("~", "/app/node_modules/", "+", " ").Replace(file)}
		switch {
		case word == "…":
			frames = &s.Outer
			continue
		case isScript:
			f.Package = runtime.Package(f)
			f.User = runtime.Origin(f) == unwind.Own
		default:
			f.Module = "/bin/program"
		}
		*frames = append(*frames, f)
	}
	return s
}

func TestWhoseWorkAStackShows(t *testing.T) {
	const (
		loading, runners, own = instrument.LoadingModules, instrument.TestRunnerWork, ""

		require = " Module._load@node:internal/modules/cjs/loader "
		test    = " check@/app/a.test.js _runTest@~jest-circus/build/run.js uv_run"
		pytest  = " BaseEventLoop.run_forever@/lib/python3.13/asyncio/base_events.py call@/lib/python3.13/site-packages/_pytest/runner.py"
		imports = " _find_and_load@<frozen+importlib._bootstrap> "
	)
	for runtime, stacks := range map[Runtime]map[string]string{
		node.Runtime: {
			"build@/app/table.js" + require + test:                                           loading,
			"uv_run exec@~tinypool/index.js" + require + "uv_run":                            loading,
			"walk@~typescript/lib/typescript.js … requireModule@~jest-runtime/index.js":      loading,
			"parse@~rollup/a.js transform@~vite/dist/node.js uv_run":                         loading,
			"equals@~@jest/expect-utils/index.js" + test:                                     runners,
			"report@node:internal/test_runner/test uv_run":                                   runners,
			"load@~npm/node_modules/pacote/a.js uv_run":                                      runners,
			"hash@~bcryptjs/index.js" + test:                                                 own,
			"hash@~bcryptjs/index.js mockConstructor@~jest-mock/index.js" + test:             own,
			"tick@/app/a.js advanceTimersByTime@~jest-runtime/index.js" + test:               own,
			"render@/app/page.js middleware@~vite/dist/node.js uv_run":                       own,
			"poll@/app/a.js uv_run main@/app/a.js" + require:                                 own,
			"hash@~bcryptjs/index.js processImmediate@node:internal/timers uv_run" + require: own,
		},
		python.Asyncio: {
			"<module>@/app/models.py" + imports + "test@/app/test_a.py" + pytest:            loading,
			"emit@/lib/python3.13/site-packages/_pytest/logging.py f@/app/a.py" + pytest:    runners,
			"loads@/lib/python3.13/json/__init__.py" + pytest:                               own,
			"test@/app/test_a.py" + pytest + " <module>@/app/main.py" + imports + " … main": own,
		},
	} {
		for stack, want := range stacks {
			if got := WorkOf(scripted(runtime, stack), false).Chore; got != want {
				t.Errorf("%s: %q, want %q", stack, got, want)
			}
		}
	}
	if got := WorkOf(scripted(node.Runtime, "helper@/app/a.js"+test), false); got.Test.Function != "check" || !got.InUserCode {
		t.Errorf("a test is read as %+v", got)
	}
}

func TestARunnerAnswersForItsRuntimeBetweenCallbacks(t *testing.T) {
	reaping := scripted(node.Runtime, "wait4 uv__wait_children uv_run")
	if WorkOf(reaping, true).Chore != "" {
		t.Error("a stack whose scripts were not read is excused")
	}
	reaping.Interpreted = true
	if WorkOf(reaping, true).Chore != instrument.TestRunnerWork || WorkOf(reaping, false).Chore != "" {
		t.Error("reaping a child must be excused in a test runner, and only there")
	}
}

func TestATestRunnerIsKnownByItsCommandLine(t *testing.T) {
	t.Chdir(t.TempDir())
	rig.Output(t, "sh", "-c", `mkdir -p node_modules/jest node_modules/.bin && ln -s ../jest/jest.js node_modules/.bin/jest &&
		echo 'console.log("ready"); setTimeout(() => {}, 20_000)' | tee a.js >node_modules/jest/jest.js`)
	for line, want := range map[string]bool{"--test a.js": true, "node_modules/.bin/jest": true, "a.js --test": false} {
		p := rig.Start(t, rig.Command(rig.Tool(t, "node24/bin/node"), strings.Fields(line)...))
		p.Await("ready")
		if got := Identify(proc.Process{PID: p.PID()}, "node").RunsTests; got != want {
			t.Errorf("node %s: a test runner is %t", line, got)
		}
	}
}

// Package python is what is known of CPython, asyncio and uvloop. Its folder cpython reads Python
// frames from the heap.
package python

import (
	"regexp"
	"slices"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python/cpython"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

// Uvloop is a Python that has loaded uvloop, Asyncio one that has loaded asyncio, and Runtime any other.
var Uvloop, Asyncio, Runtime = newUvloop(), newRuntime(true), newRuntime(false)

type runtime struct {
	native.Runtime
	asyncio, uvloop bool
}

func newUvloop() *runtime {
	r := newRuntime(true)
	r.uvloop, r.Facts.CallsBackFirst = true, true
	return r
}

func newRuntime(asyncio bool) *runtime {
	r := &runtime{asyncio: asyncio}
	r.Facts = facts.Traits{
		Name:     "python",
		Script:   syntax,
		Overhead: 4, ShowsLoopFrame: true, // asyncio may be built in, and then nothing shows that it is loaded
		Advice: map[instrument.Cause]string{
			instrument.CauseCPU:   "Move this work to a process pool with run_in_executor, or cut it into pieces that await asyncio.sleep(0).",
			instrument.CauseIO:    "Use an async client for this call, or wrap it in asyncio.to_thread.",
			instrument.CauseLock:  "The loop waited for another thread, or for the GIL. Use asyncio's own locks and futures, and move CPU-bound threads to processes.",
			instrument.CauseSleep: "Replace time.sleep with await asyncio.sleep.",
			instrument.CauseChild: "Use asyncio.create_subprocess_exec in place of the subprocess module.",
		},
	}
	if asyncio {
		r.Facts.Design = facts.EventLoop
	} else {
		r.Facts.Programs = []string{"python"}
	}
	return r
}

const library = "libpython"

func (r *runtime) Recognize(p *proc.Program) (version string, ok bool) {
	binary := p.Exporter(cpython.Marker, library)
	if binary == nil || r.asyncio && !hasAsyncio(p, binary) {
		return "", false
	}
	if r.uvloop && p.Mapped("uvloop/loop.") == "" {
		return "", false
	}
	return binary.Ask("Python's version", cpython.Version), true
}

func hasAsyncio(p *proc.Program, python *proc.Binary) bool {
	return python.Exports("PyInit__asyncio") || p.Mapped("_asyncio.") != "" || p.Mapped("uvloop/loop.") != ""
}

var childModules = regexp.MustCompile(`/python3\.\d+/(subprocess|multiprocessing/(popen_\w+|process))\.py$`)

func (r *runtime) Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity {
	callees := native.Callees(s)
	if i := slices.IndexFunc(callees, r.RunsLoop); i >= 0 {
		callees = callees[:i]
	}
	switch {
	// A collection on another thread holds up all that want the interpreter.
	case s.Collecting && (seen.Cause == instrument.CauseCPU || seen.Cause == instrument.CauseLock):
		seen.Cause = instrument.CauseGC
	case slices.ContainsFunc(callees, func(f instrument.Frame) bool { return childModules.MatchString(f.File) }):
		seen.Cause = instrument.CauseChild
	case seen.Cause == instrument.CauseLock && waitsForGIL(s):
		seen.Target = "the GIL, which another thread holds"
	default:
		return r.Runtime.Interpret(s, seen)
	}
	return seen
}

// waitsForGIL knows CPython's exported functions too, since take_gil has no name in a stripped one.
func waitsForGIL(s *unwind.Sample) bool {
	return native.HasSymbol(s.Native[:min(len(s.Native), 8)], "take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread")
}

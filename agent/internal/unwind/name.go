package unwind

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/v8"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

// outerSteps is how many of a cut stack's outermost frames are still named.
const outerSteps = 64

// name fills the sample's frames. It reports false if a JavaScript frame could not be read.
func (w *walk) name(s *Sample) (whole bool) {
	whole = true
	var frames []instrument.Frame
	var inside bool // an interpreted frame has been passed
	var dispatch dispatch
	var javaScript *v8.Stack
	if w.v8 != nil {
		javaScript = w.v8.Stack(w)
	}
	for i := range w.steps {
		step := &w.steps[i]
		code := w.codeOf(step)
		if step.module != nil && code == v8.NotV8 {
			s.Native = append(s.Native, NativeFrame{step.module, step.address, step.site.Symbol, step.state})
		}
		if len(frames) >= MaxFrames && i < len(w.steps)-outerSteps {
			s.Cut = true
			continue
		}

		before := len(frames)
		switch {
		case step.python != nil:
			if frame, note := w.python.Describe(w.heap, *step.python); frame.Function != "" {
				frames, s.Note = append(frames, frame), cmp.Or(s.Note, note)
				dispatch.python(frame, step.python)
			}
		case code != v8.NotV8 && w.v8 != nil:
			machine := v8.Frame{PC: step.pc, SP: step.sp, FP: step.fp}
			if i == 0 {
				machine.Interrupted = &w.snapshot.Registers
			}
			var ok bool
			if frames, ok = javaScript.Frames(frames, machine); len(frames) > before {
				dispatch.javaScript(frames[len(frames)-1], v8.Receiver(w, machine))
			}
			whole = whole && ok
		default:
			// Once inside an interpreter, its own machinery says nothing, except for its loop.
			machinery := step.module == w.module || step.module != nil && (step.module.Main || strings.Contains(step.module.Path, "/lib-dynload/"))
			if !inside || !machinery || step.site != nil && strings.HasPrefix(step.site.Symbol, "uv_") {
				frames, s.Note = w.native(frames, step, s.Note)
			}
			continue
		}
		inside = inside || len(frames) > before
	}
	if javaScript != nil {
		s.Note = cmp.Or(javaScript.Finish(frames), s.Note)
	}
	for i := range frames {
		finish(&frames[i])
	}
	// In a program built with debug information, code that has none is a library linked into it.
	if slices.ContainsFunc(frames, func(f instrument.Frame) bool { return f.User && f.Module != "" && f.File != "" }) {
		for i := range frames {
			frames[i].User = frames[i].User && frames[i].File != ""
		}
	}
	n := min(len(frames), MaxFrames)
	s.Frames, s.Outer, s.Cut, s.Callback = frames[:n:n], frames[n:], s.Cut || len(frames) > n, dispatch.digest
	return whole
}

// finish is the last step for every frame of every runtime. It judges interpreted code by its
// whole path, and then makes the names fit to show.
func finish(f *instrument.Frame) {
	if f.Module == "" {
		f.User = Origin(*f) == Own
		if strings.Contains(f.Function, "/") { // a bundler names a module's function after its URL
			f.Function = filename.Clean(f.Function)
		}
	}
	f.File, f.Module = filename.Clean(f.File), filename.Clean(f.Module)
}

// label names a machine frame. One that runs in a function without a name is shown at the
// function's start, so that its samples add up.
func (s *step) label() string {
	switch {
	case s.module == nil:
		return "(generated code)"
	case s.site.Function != "":
		return s.site.Function
	case s.interrupted && s.site.Row != nil:
		return fmt.Sprintf("%s+%#x", path.Base(s.module.Path), s.site.Row.Start)
	}
	return fmt.Sprintf("%s+%#x", path.Base(s.module.Path), s.address)
}

// native appends a machine frame and the calls inlined in it. Lines are looked up only where the
// code may be the user's: in a native program's executable, and in addons and extensions. Unless there
// is a note already, it gives one if a name or a line is missing because a table cannot be read.
func (w *walk) native(frames []instrument.Frame, s *step, note string) ([]instrument.Frame, string) {
	frame := instrument.Frame{Function: s.label()}
	if s.module == nil {
		return append(frames, frame), note
	}
	frame.Module, frame.BuildID = s.module.Path, s.module.BuildID
	if err := s.site.SymbolsError; err != nil && note == "" {
		note = fmt.Sprintf("%s lacks names: %v", path.Base(s.module.Path), err)
	}
	own := w.runtime == "" && s.module.Main || w.runtime != "" && isAddon(s.module.Path)
	if !own {
		return append(frames, frame), note
	}
	calls, err := s.module.Calls(s.site.Address)
	if err != nil && note == "" {
		note = fmt.Sprintf("%s lacks lines: %v", path.Base(s.module.Path), err)
	}
	if len(calls) == 0 {
		frame.User = s.site.Function != "" && Origin(frame) == Own
		return append(frames, frame), note
	}
	for i, call := range calls {
		frame.File, frame.Line, frame.Function = call.File, call.Line, cmp.Or(call.Function, s.label())
		if i == len(calls)-1 && !s.module.IsGo() {
			frame.Function = cmp.Or(s.site.Function, frame.Function) // the symbol is qualified
		}
		frame.User = Origin(frame) == Own
		frames = append(frames, frame)
	}
	return frames, note
}

// collectorEntries are the ways into V8's garbage collector, as prefixes of symbols.
var collectorEntries = []string{
	"4Heap14CollectGarbage", "4Heap17CollectAllGarbage", "4Heap24PerformGarbageCollection", "4Heap26CollectAllAvailableGarbage",
	"4Heap23StartIncrementalMarking", "18IncrementalMarking4Step", "18IncrementalMarking19AdvanceOnAllocation",
	"21IncrementalMarkingJob", "20MarkCompactCollector", "18ScavengerCollector", "7Sweeper",
}

func inV8Collector(frames []NativeFrame) bool {
	return slices.ContainsFunc(frames, func(f NativeFrame) bool {
		rest, ok := strings.CutPrefix(f.Symbol, "_ZN2v88internal")
		return ok && hasPrefix(rest, collectorEntries...)
	})
}

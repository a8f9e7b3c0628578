package runtimes

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// Suspects returns a sample's frames with User left only on those that may be the culprit.
func Suspects(s *unwind.Sample) []instrument.Frame {
	runtime, frames := Of(s), slices.Clone(s.Frames)
	inside := insideLoop(s, frames)
	// A request's work is what lies inside the innermost frame that routes it.
	work, router := inside, []instrument.Frame(nil)
	if i := slices.IndexFunc(inside, func(f instrument.Frame) bool { return f.Package != "" && runtime.Role(f) == facts.Routes }); i >= 0 {
		work, router = inside[:i], inside[i:i+1]
	}
	for i := len(work); i < len(frames); i++ {
		frames[i].User = false
	}
	clearHooks(runtime, work)
	if instrument.Suspect(work) != nil {
		return frames
	}

	// With no code of the user's in sight, these are the next best things to name.
	var program string
	if i := slices.IndexFunc(s.Native, func(f unwind.NativeFrame) bool { return f.Module.Main }); i >= 0 && !s.HasInterpreter {
		program = s.Native[i].Module.Path
	}
	inPackage := func(f instrument.Frame) bool { return f.Package != "" && runtime.Role(f) != facts.Dispatches }
	inStandardLibrary := func(f instrument.Frame) bool {
		return f.Module == "" && f.File != "" && runtime.Origin(f) == unwind.Platform && runtime.Role(f) != facts.Dispatches
	}
	inProgram := func(f instrument.Frame) bool {
		return program != "" && f.Module == program && runtime.Origin(f) == unwind.Own
	}
	for _, next := range []struct {
		among []instrument.Frame
		fits  func(instrument.Frame) bool
	}{
		{work, func(f instrument.Frame) bool { return f.File != "" && inPackage(f) || inProgram(f) }},
		{router, inPackage},
		{work, inPackage},
		{work, func(f instrument.Frame) bool { return inStandardLibrary(f) && !isPrivate(f.Function) }},
		{work, inStandardLibrary},
		{work, func(f instrument.Frame) bool { return runtime.Role(f) == facts.Builtin }},
	} {
		for i, f := range next.among {
			next.among[i].User = next.fits(f)
		}
		if instrument.Suspect(next.among) != nil {
			break
		}
	}
	return frames
}

// insideLoop leaves out the code that started the loop, which is on every stack and holds up nothing.
func insideLoop(s *unwind.Sample, frames []instrument.Frame) []instrument.Frame {
	runtime := Of(s)
	if slices.ContainsFunc(s.Outer, runtime.RunsLoop) || isFrameless(s) {
		return frames
	}
	return beforeOutermostLoop(runtime, frames)
}

func beforeOutermostLoop(runtime Runtime, frames []instrument.Frame) []instrument.Frame {
	for i, f := range slices.Backward(frames) {
		if runtime.RunsLoop(f) {
			return frames[:i]
		}
	}
	return frames
}

// clearHooks takes User from the frames between one that [facts.Continues] and the next of a package.
func clearHooks(runtime Runtime, frames []instrument.Frame) {
	var inHook bool
	for i, f := range frames {
		if f.Package != "" {
			inHook = runtime.Role(f) == facts.Continues
		} else if inHook {
			frames[i].User = false
		}
	}
}

// isPrivate reports whether a function is named as a helper, which says less than its public caller.
func isPrivate(function string) bool {
	name := function[strings.LastIndexByte(function, '.')+1:]
	return strings.HasPrefix(name, "_") && !strings.HasSuffix(name, "__")
}

package unwind

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

// outerSteps is how many of a cut stack's outermost frames are still named.
const outerSteps = 64

// name fills the sample's frames. Its error says why interpreted frames are missing.
func (w *walk) name(s *Sample) (unread error) {
	var frames []instrument.Frame
	var inside bool // an interpreted frame has been passed
	for i := range w.steps {
		step := &w.steps[i]
		interpreted := step.call != 0 || w.codeOf(step) != Native
		if step.module != nil && !interpreted {
			s.Native = append(s.Native, NativeFrame{step.module, step.address, step.site.Symbol, step.state})
		}
		switch {
		case len(frames) >= MaxFrames && i < len(w.steps)-outerSteps:
			s.Cut = true
		case interpreted && w.calls != nil:
			call := Call{Index: step.call - 1, PC: step.pc, SP: step.sp, FP: step.fp}
			if i == 0 {
				call.Interrupted = &w.snapshot.Registers
			}
			before := len(frames)
			frames = w.calls.Append(frames, call)
			inside = inside || len(frames) > before
		case !inside || !w.interpreter.hides(step):
			frames, s.Note = w.native(frames, step, s.Note)
		}
	}
	if w.calls != nil {
		unread = w.calls.Finish(frames, s)
	} else if w.interpreter != nil {
		unread = w.interpreter.err
	}
	for i := range frames {
		finish(&frames[i], s.Language)
	}
	// In a program built with debug information, code that has none is a library linked into it.
	if slices.ContainsFunc(frames, func(f instrument.Frame) bool { return f.User && f.Module != "" && f.File != "" }) {
		for i := range frames {
			frames[i].User = frames[i].User && frames[i].File != ""
		}
	}
	n := min(len(frames), MaxFrames)
	s.Frames, s.Outer, s.Cut = frames[:n:n], frames[n:], s.Cut || len(frames) > n
	return unread
}

// finish is the last step for every frame of every runtime. It judges interpreted code by its
// whole path, and then makes the names fit to show.
func finish(f *instrument.Frame, language Language) {
	origin := language.Origin(*f)
	if f.Module == "" {
		f.User = origin == Own
		if strings.Contains(f.Function, "/") { // a bundler names a module's function after its URL
			f.Function = filename.Clean(f.Function)
		}
	}
	f.File, f.Module = filename.Clean(f.File), filename.Clean(f.Module)
	if origin == Dependency {
		f.Package = language.Package(*f)
	}
}

// CodeID returns the [instrument.Frame.CodeID] of a function, given what sets its code apart.
// It is too short for the code to be found from it.
func CodeID(code []byte) string {
	sum := sha256.Sum256(code)
	return hex.EncodeToString(sum[:3])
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
// code may be the user's. Unless there is a note already, it gives one if a name or a line is
// missing because a table cannot be read.
func (w *walk) native(frames []instrument.Frame, s *step, note string) ([]instrument.Frame, string) {
	frame := instrument.Frame{Function: s.label()}
	if s.module == nil {
		return append(frames, frame), note
	}
	frame.Module, frame.BuildID = s.module.Path, s.module.BuildID
	if err := s.site.SymbolsError; err != nil && note == "" {
		note = fmt.Sprintf("%s lacks names: %v", path.Base(s.module.Path), err)
	}
	language := w.language()
	if !language.MayBeOwn(s.module) {
		return append(frames, frame), note
	}
	calls, err := s.module.Calls(s.site.Address)
	if err != nil && note == "" {
		note = fmt.Sprintf("%s lacks lines: %v", path.Base(s.module.Path), err)
	}
	if len(calls) == 0 {
		frame.User = s.site.Function != "" && language.Origin(frame) == Own
		return append(frames, frame), note
	}
	for i, call := range calls {
		frame.File, frame.Line, frame.Function = call.File, call.Line, cmp.Or(call.Function, s.label())
		if i == len(calls)-1 && !s.module.IsGo() {
			frame.Function = cmp.Or(s.site.Function, frame.Function) // the symbol is qualified
		}
		frame.User, frame.Inlined = language.Origin(frame) == Own, i < len(calls)-1
		frames = append(frames, frame)
	}
	return frames, note
}

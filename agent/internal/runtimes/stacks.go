package runtimes

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// NewUnwinder returns an unwinder that reads the frames of every runtime.
func NewUnwinder() *unwind.Unwinder {
	var interpreters []unwind.Interpreter
	for _, runtime := range table {
		if interpreted, ok := runtime.(Interpreted); ok {
			interpreters = append(interpreters, interpreted.Interpreter())
		}
	}
	return unwind.New(interpreters...)
}

// Open prepares to sample the process. If it has no interpreter that can be found, its stacks are
// read as any native program's.
func (p *Process) Open(u *unwind.Unwinder) *unwind.Process {
	if _, ok := p.Runtime.(Interpreted); ok {
		return u.Open(p.PID, native.Epoll)
	}
	return u.Open(p.PID, p.Runtime)
}

// Of returns the runtime that reads a sample of a process that [Process.Open] has opened.
func Of(s *unwind.Sample) Runtime { return s.Language.(Runtime) }

// Suspects returns a sample's frames with User left only on those that may be the culprit.
func Suspects(s *unwind.Sample) []instrument.Frame {
	runtime, frames := Of(s), slices.Clone(s.Frames)
	// The code that started the loop is on every stack, and holds up nothing.
	inside := frames
	if !slices.ContainsFunc(s.Outer, runtime.RunsLoop) {
		for i, f := range slices.Backward(frames) {
			if runtime.RunsLoop(f) {
				inside = frames[:i]
				break
			}
		}
	}
	for i := len(inside); i < len(frames); i++ {
		frames[i].User = false
	}
	if slices.ContainsFunc(inside, func(f instrument.Frame) bool { return f.User }) {
		return frames
	}

	// With no code of the user's in sight, a package is the next best thing to name, or else a
	// part of a native program that has no name.
	var program string
	if i := slices.IndexFunc(s.Native, func(f unwind.NativeFrame) bool { return f.Module.Main }); i >= 0 && !s.HasInterpreter {
		program = s.Native[i].Module.Path
	}
	for i, f := range inside {
		switch runtime.Origin(f) {
		case unwind.Dependency:
			inside[i].User = f.File != ""
		case unwind.Own:
			inside[i].User = program != "" && f.Module == program
		}
	}
	return frames
}

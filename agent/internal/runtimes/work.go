package runtimes

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// Tester is a runtime whose test runners have loops of their own.
type Tester interface {
	IsTestRunner(*proc.Launch) bool
}

// WorkOf says whose work a sample shows. Only the frames inside the loop count, since a
// whole loop may run under an import or a test runner.
//
// In a test runner's process, what the runtime does between callbacks is the runner's work too, such
// as reaping a worker or collecting garbage.
func WorkOf(s *unwind.Sample, inTestRunner bool) (work facts.Work) {
	isCode := func(f instrument.Frame) bool { return f.Module == "" || f.Package != "" || f.User }
	if inTestRunner && s.Interpreted && !slices.ContainsFunc(s.Frames, isCode) {
		return facts.Work{Chore: instrument.TestRunnerWork}
	}
	runtime := Of(s)
	// outermost is the outermost frame of the user's so far.
	var outermost instrument.Frame
	for _, f := range beforeOutermostLoop(runtime, slices.Concat(s.Frames, s.Outer)) {
		if f.User {
			work.InUserCode, outermost = true, f.Callee()
		}
		switch role := runtime.Role(f); {
		case role == facts.Loads, role == facts.Transforms && !work.InUserCode:
			work.Chore = instrument.LoadingModules
		case role == facts.RunsTests && work.InUserCode:
			work.Test = outermost
		case role == facts.RunsTests && work.Chore == "":
			work.Chore = instrument.TestRunnerWork
		}
	}
	return work
}

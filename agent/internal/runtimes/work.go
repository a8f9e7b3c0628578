package runtimes

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// WorkOf says whose work a sample shows. Only the frames inside the loop count, since a
// whole loop may run under an import or a test runner.
func WorkOf(s *unwind.Sample) (work facts.Work) {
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

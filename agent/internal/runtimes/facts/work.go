package facts

import "github.com/loopscope/loopscope/instrument"

// Work says whose work a stack shows.
type Work struct {
	// Chore is [instrument.LoadingModules] or [instrument.TestRunnerWork], and empty for the program's own work.
	Chore string
	// InUserCode says that the loop has called code of the user's.
	InUserCode bool
	// Test is the function of the user's that a test runner has called, or the zero frame.
	Test instrument.Frame
}

package runtimes

import (
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
)

// Stager is a runtime that can tell the stages of its programs' lives apart.
type Stager interface {
	// Stage returns the place that Locate has found with its [facts.Stage]. A callback that runs
	// outside the loop's function counts as a loop.
	Stage(*unwind.Sample, facts.Place) facts.Place
}

// Locate says where a sample stands, in its loops and in its program's life.
func Locate(s *unwind.Sample) facts.Place {
	runtime := Of(s)
	place := runtime.Locate(s)
	if stager, ok := runtime.(Stager); ok && place.Known {
		return stager.Stage(s, place)
	}
	return place
}

// isFrameless is [facts.Stage.Frameless].
func isFrameless(s *unwind.Sample) bool {
	_, hasStages := Of(s).(Stager)
	return hasStages && Locate(s).Frameless
}

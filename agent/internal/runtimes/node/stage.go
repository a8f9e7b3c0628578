package node

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node/v8"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// callers are the functions from which Node calls back outside uv_run: the one that drains the
// ticks and the microtasks once the main script has run, and the one that emits beforeExit.
var callers = []string{"21InternalCallbackScope5Close", "EmitProcessBeforeExit"}

func (r *runtime) Stage(s *unwind.Sample, place facts.Place) facts.Place {
	if !s.Interpreted {
		return place
	}
	stage := facts.Stage{TopLevel: r.isTopLevel(slices.Concat(s.Frames, s.Outer))}
	outside := s.Native
	for i := r.InnermostLoop(outside); i >= 0; i = r.InnermostLoop(outside) {
		outside = outside[i+1:]
	}
	stage.Frameless = !stage.TopLevel && native.HasSymbol(outside, callers...)
	if stage.Frameless {
		place = r.Runtime.Locate(s)
		place.Loops, place.Park = place.Loops+1, parkMark(s)
	}
	stage.InMainRun = place.Loops > 0 && native.HasSymbol(outside, "SpinEventLoop")
	place.Stage = stage
	return place
}

// isTopLevel goes by how the outermost JavaScript that is not Node's was reached. A module that
// goes on after an await has no loader under it.
func (r *runtime) isTopLevel(frames []instrument.Frame) bool {
	for _, f := range slices.Backward(frames) {
		switch {
		case native.HasPrefix(f.File, "node:internal/modules/", "node:internal/main/", "node:internal/bootstrap/"):
			return true
		case f.Module == "" && r.Origin(f) != unwind.Platform:
			return f.Function == v8.TopLevel
		}
	}
	return false
}

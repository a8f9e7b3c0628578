package python

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

func runsAsyncio(f instrument.Frame) bool {
	return f.Function == "BaseEventLoop.run_forever" && strings.HasSuffix(f.File, "base_events.py")
}

// beginsChild is true of the frame in which a child of multiprocessing begins.
func beginsChild(f instrument.Frame) bool {
	return f.Function == "BaseProcess._bootstrap" && strings.HasSuffix(f.File, "process.py")
}

func (r *runtime) RunsLoop(f instrument.Frame) bool { return runsAsyncio(f) || r.Runtime.RunsLoop(f) }

func (r *runtime) Locate(s *unwind.Sample) facts.Place {
	if !s.Complete || !s.Interpreted {
		return facts.Place{}
	}
	place := r.Runtime.Locate(s)
	frames := slices.Concat(s.Frames, s.Outer)
	if fork := slices.IndexFunc(frames, beginsChild); fork >= 0 {
		// The frames outside are a copy of the parent's, and so are their loops.
		place.Loops = count(frames[:fork], r.RunsLoop)
	} else {
		place.Loops += count(frames, runsAsyncio)
	}
	if place.Loops == 0 {
		return facts.Place{Known: wouldShowLoop(s, frames), InEpoll: place.InEpoll}
	}
	place.Known = true
	if i := slices.IndexFunc(s.Frames, r.RunsLoop); i >= 0 && runsAsyncio(s.Frames[i]) {
		place.Polling = place.InEpoll && i >= 2 && strings.HasSuffix(s.Frames[i-2].Function, ".select")
	}
	return place
}

func count(frames []instrument.Frame, is func(instrument.Frame) bool) (n int) {
	for _, f := range frames {
		if is(f) {
			n++
		}
	}
	return n
}

// wouldShowLoop reports whether a running loop would have been seen on the stack.
func wouldShowLoop(s *unwind.Sample, frames []instrument.Frame) bool {
	maps := func(part string) bool {
		return s.Process.Maps(func(file string) bool { return strings.Contains(file, part) })
	}
	if native.LoopMayBeInlined(s) || !maps("/_asyncio.") || maps("/uvloop/") && !native.HasLibuv(s) {
		return false
	}
	// A greenlet's frames end at its own function, and say nothing of who switched to it.
	for _, f := range slices.Backward(frames) {
		if f.Module == "" {
			return slices.Contains([]string{"<module>", "_run_module_as_main", "Thread._bootstrap"}, f.Function)
		}
	}
	return true
}

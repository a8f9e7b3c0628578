package python

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python/cpython"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
)

func runsAsyncio(f instrument.Frame) bool {
	return f.Function == "BaseEventLoop.run_forever" && strings.HasSuffix(f.File, "base_events.py")
}

func runsTwisted(f instrument.Frame) bool {
	return strings.HasSuffix(f.Function, ".mainLoop") && strings.HasSuffix(f.File, "twisted/internet/base.py")
}

func runsTrio(f instrument.Frame) bool {
	return f.Function == "run" && strings.HasSuffix(f.File, "trio/_core/_run.py")
}

// runsPythonLoop is true of the loops that are written in Python.
func runsPythonLoop(f instrument.Frame) bool { return runsAsyncio(f) || runsTwisted(f) || runsTrio(f) }

// beginsChild is true of the frame in which a child of multiprocessing begins.
func beginsChild(f instrument.Frame) bool {
	return f.Function == "BaseProcess._bootstrap" && strings.HasSuffix(f.File, "process.py")
}

func (r *runtime) RunsLoop(f instrument.Frame) bool {
	return runsPythonLoop(f) || r.Runtime.RunsLoop(f)
}

func (r *runtime) Locate(s *unwind.Sample) facts.Place {
	if !s.Interpreted {
		return locateByState(s)
	}
	if !s.Complete {
		return facts.Place{}
	}
	place := r.Runtime.Locate(s)
	frames := slices.Concat(s.Frames, s.Outer)
	if fork := slices.IndexFunc(frames, beginsChild); fork >= 0 {
		// The frames outside are a copy of the parent's, and so are their loops.
		place.Loops = count(frames[:fork], r.RunsLoop)
	} else {
		place.Loops += count(frames, runsPythonLoop)
	}
	if place.Loops == 0 {
		return facts.Place{Known: wouldShowLoop(s, frames), InEpoll: place.InEpoll}
	}
	place.Known, place.InCoroutine = true, inGreenlet(frames)
	if i := slices.IndexFunc(s.Frames, r.RunsLoop); i >= 0 && runsPythonLoop(s.Frames[i]) {
		// asyncio and Twisted wait two calls below their loops, and Trio one.
		place.Polling = place.InEpoll && slices.ContainsFunc(s.Frames[max(i-2, 0):i], waitsForEvents)
	}
	return place
}

func waitsForEvents(f instrument.Frame) bool {
	return slices.Contains([]string{"select", "doPoll", "get_events"}, f.Function[strings.LastIndex(f.Function, ".")+1:])
}

// locateByState is for a Python whose frames cannot be read. Its thread's state still says whether
// asyncio or uvloop is running there.
func locateByState(s *unwind.Sample) facts.Place {
	module, _, ok := s.Process.Lookup(cpython.Marker)
	if !ok {
		return facts.Place{}
	}
	state, ok := cpython.ReadLoopState(module.File, module.Bias, target.NewView(target.Memory(s.TID)), s.SP)
	if !ok {
		return facts.Place{}
	}
	place := facts.Place{Known: true, InEpoll: native.InEpoll(s), Inheritable: true}
	if state.Running {
		place.Loops, place.Polling = 1, place.InEpoll && !state.InCallback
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
	if native.LoopMayBeInlined(s) || maps("/uvloop/") && !native.HasLibuv(s) {
		return false
	}
	return !inGreenlet(frames)
}

// inGreenlet reports whether the frames begin elsewhere than a thread's do. A greenlet's end at its
// own function, and say nothing of who switched to it.
func inGreenlet(frames []instrument.Frame) bool {
	for _, f := range slices.Backward(frames) {
		if f.Module == "" {
			return !slices.Contains([]string{"<module>", "_run_module_as_main", "Thread._bootstrap"}, f.Function)
		}
	}
	return false
}

package native

import (
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// loopFunctions has the functions that run a loop in the common libraries. With each is how many
// of the program's frames at most lie between it and its wait.
var loopFunctions = map[string]int{"uv_run": 1, "event_base_loop": 1, "ev_run": 1, "sd_event_loop": 3, "run_poll_loop": 1}

// dispatchers are those libraries' functions, other than libuv's, that call one callback after another.
var dispatchers = []string{"event_process_active", "event_process_active_single_queue", "ev_invoke_pending"}

// base takes off what a compiler adds to a C function's name when it splits or specializes it.
func base(symbol string) string {
	name, _, _ := strings.Cut(symbol, ".")
	return name
}

// depthOfWait is zero for a function that runs no loop.
func (r *Runtime) depthOfWait(symbol string) int {
	return max(loopFunctions[base(symbol)], r.LoopFunctions[base(symbol)])
}

// RunsLoop reports whether a frame is a function that runs a loop.
func (r *Runtime) RunsLoop(f instrument.Frame) bool {
	return f.Module != "" && r.depthOfWait(f.Function) > 0
}

// InnermostLoop returns the index of the innermost frame that runs a loop, or -1.
func (r *Runtime) InnermostLoop(frames []unwind.NativeFrame) int {
	return slices.IndexFunc(frames, func(f unwind.NativeFrame) bool { return r.depthOfWait(f.Symbol) > 0 })
}

// Locate counts the loops among a sample's machine frames. It knows that there is none only where
// one would have been seen.
func (r *Runtime) Locate(s *unwind.Sample) facts.Place {
	if !s.Complete {
		return facts.Place{}
	}
	place := facts.Place{InEpoll: InEpoll(s)}
	for _, f := range s.Native {
		if r.depthOfWait(f.Symbol) > 0 {
			place.Loops++
		}
	}
	i := r.InnermostLoop(s.Native)
	if i < 0 {
		place.Known = !LoopMayBeInlined(s) && HasLibuv(s)
		return place
	}
	between := slices.DeleteFunc(slices.Clone(s.Native[:i]), func(f unwind.NativeFrame) bool {
		return contains(f.Symbol, "epoll_wait", "epoll_pwait") || inLibc(f)
	})
	place.Known, place.Polling = true, place.InEpoll && len(between) <= r.depthOfWait(s.Native[i].Symbol)
	return place
}

// InEpoll reports whether a sample's thread sleeps in some poller.
func InEpoll(s *unwind.Sample) bool {
	return s.Syscall != nil && strings.HasPrefix(syscalls.Name(s.Syscall.Number), "epoll_")
}

// PollsByHand is true only in a program that is known by its libuv, of a poller that lacks what
// every libuv loop opens in a row and watches: a pipe for signals, and an eventfd to be woken by.
func (r *Runtime) PollsByHand(p proc.Process, poller int) bool {
	if r != Libuv {
		return false
	}
	watched, known := p.Watched(poller)
	return known && !slices.ContainsFunc(watched, func(fd int) bool {
		_, paired := slices.BinarySearch(watched, fd+2)
		return paired && strings.HasPrefix(p.Descriptor(fd), "pipe:") && p.Descriptor(fd+2) == proc.EventFD
	})
}

// LoopMayBeInlined reports whether a stack has callees of uv_run, which are all that is left of it
// once it has been inlined into its caller.
func LoopMayBeInlined(s *unwind.Sample) bool { return HasSymbol(s.Native, "uv__io_poll", "uv__run_") }

// HasLibuv reports whether a sample's process has a uv_run with a name.
func HasLibuv(s *unwind.Sample) bool {
	_, _, ok := s.Process.Lookup("uv_run")
	return ok
}

// Callback goes by the registers in which a dispatcher keeps its place among its callbacks.
func (r *Runtime) Callback(s *unwind.Sample) uint64 {
	digest := s.Callback
	for i := r.InnermostLoop(s.Native); i >= 0 && r.dispatches(s.Native[i]); i-- {
		digest = unwind.Mix(digest, s.Native[i].State)
	}
	return digest
}

func (r *Runtime) dispatches(f unwind.NativeFrame) bool {
	if f.Symbol == "" {
		return strings.HasPrefix(path.Base(f.Module.Path), "libuv.")
	}
	name := base(f.Symbol)
	return strings.HasPrefix(name, "uv__") || r.depthOfWait(name) > 0 || slices.Contains(dispatchers, name) || slices.Contains(r.Dispatchers, name)
}

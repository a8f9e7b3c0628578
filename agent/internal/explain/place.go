package explain

import (
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// Place says where a stack stands with respect to event loops.
type Place struct {
	// Known says that the stack is whole enough, and the runtime known enough, to trust the rest.
	Known bool
	// Loops counts the loops that are running on the stack: none for a thread that is starting up
	// or has left its loop, two for a nested one.
	Loops int
	// Polling says that the innermost loop is in its own wait, not in a callback's.
	Polling bool
	// Housekeeping marks one of Node's own helper loops, as against its main loop or a Worker's.
	Housekeeping bool
}

// loopFunctions maps each native function that runs a loop to how many of the program's frames
// at most lie between it and its wait.
var loopFunctions = map[string]int{
	"uv_run": 1, "aeMain": 2, "ngx_worker_process_cycle": 2, "ngx_single_process_cycle": 2,
	"event_base_loop": 1, "ev_run": 1, "sd_event_loop": 3, "run_poll_loop": 1,
}

// dispatchers are the named functions, other than libuv's, that call one callback after another.
var dispatchers = []string{
	"aeProcessEvents", "ngx_process_events_and_timers", "ngx_epoll_process_events", "ngx_event_process_posted",
	"event_process_active", "event_process_active_single_queue", "ev_invoke_pending",
}

// base takes off what a compiler adds to a C function's name when it splits or specializes it.
func base(symbol string) string {
	name, _, _ := strings.Cut(symbol, ".")
	return name
}

func runsNativeLoop(f unwind.NativeFrame) bool { return loopFunctions[base(f.Symbol)] > 0 }

func runsAsyncio(f instrument.Frame) bool {
	return f.Function == "BaseEventLoop.run_forever" && strings.HasSuffix(f.File, "base_events.py")
}

func runsLoop(f instrument.Frame) bool {
	return runsAsyncio(f) || f.Module != "" && loopFunctions[f.Function] > 0
}

func hasSymbol(frames []unwind.NativeFrame, parts ...string) bool {
	return slices.ContainsFunc(frames, func(f unwind.NativeFrame) bool { return contains(f.Symbol, parts...) })
}

func contains(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// spawnSync is the class that runs Node's synchronous children, each in a loop of its own.
const spawnSync = "SyncProcessRunner"

// beginsChild is true of the frame in which a child of multiprocessing begins.
func beginsChild(f instrument.Frame) bool {
	return f.Function == "BaseProcess._bootstrap" && strings.HasSuffix(f.File, "process.py")
}

func count[T any](frames []T, is func(T) bool) (n int) {
	for _, f := range frames {
		if is(f) {
			n++
		}
	}
	return n
}

// Locate finds the loops on a sample's stack.
func Locate(s unwind.Sample) Place {
	if !s.Complete || s.Runtime == unwind.Python && !s.Interpreted {
		return Place{}
	}
	var place Place
	frames := slices.Concat(s.Frames, s.Outer)
	if fork := slices.IndexFunc(frames, beginsChild); fork >= 0 {
		// The frames outside are a copy of the parent's, and so are their loops.
		place.Loops = count(frames[:fork], runsLoop)
	} else {
		place.Loops = count(frames, runsAsyncio) + count(s.Native, runsNativeLoop)
	}
	if place.Loops == 1 && hasSymbol(s.Native, spawnSync) && s.Runtime == unwind.Node {
		// Its loop counts only inside another. At start-up it is not the thread's.
		if i := slices.IndexFunc(s.Native, runsNativeLoop); i >= 0 && hasSymbol(s.Native[i:], spawnSync) {
			return Place{Known: true}
		}
	}
	if place.Loops == 0 {
		return Place{Known: wouldShowLoop(s, frames)}
	}
	place.Known, place.Polling = true, polling(s)
	place.Housekeeping = s.Runtime == unwind.Node &&
		!hasSymbol(s.Native, "SpinEventLoop", "NodeMainInstance", "4node6worker6Worker", "4node5Start") &&
		!slices.ContainsFunc(s.Native, func(f unwind.NativeFrame) bool { return f.Symbol == "main" || f.Symbol == "__libc_start_main" })
	return place
}

// wouldShowLoop reports whether a running loop would have been seen on the stack.
func wouldShowLoop(s unwind.Sample, frames []instrument.Frame) bool {
	hasLibuv := func() bool {
		_, _, ok := s.Process.Lookup("uv_run")
		return ok
	}
	// A loop function that has been inlined into its caller leaves only its callees to be seen.
	if s.Process == nil || hasSymbol(s.Native, "uv__io_poll", "uv__run_") {
		return false
	}
	if s.Runtime != unwind.Python {
		return hasLibuv()
	}
	maps := func(part string) bool {
		return s.Process.Maps(func(file string) bool { return strings.Contains(file, part) })
	}
	if !maps("/_asyncio.") || maps("/uvloop/") && !hasLibuv() {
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

func polling(s unwind.Sample) bool {
	i := slices.IndexFunc(s.Frames, runsLoop)
	if i < 0 || s.Syscall == nil || !strings.HasPrefix(syscalls.Name(s.Syscall.Number), "epoll_") {
		return false
	}
	if runsAsyncio(s.Frames[i]) {
		return i >= 2 && strings.HasSuffix(s.Frames[i-2].Function, ".select")
	}
	i = slices.IndexFunc(s.Native, runsNativeLoop)
	if i < 0 {
		return false
	}
	between := slices.DeleteFunc(slices.Clone(s.Native[:i]), func(f unwind.NativeFrame) bool {
		name := path.Base(f.Module.Path)
		return contains(f.Symbol, "epoll_wait", "epoll_pwait") || strings.HasPrefix(name, "libc.") || strings.HasPrefix(name, "ld-musl")
	})
	return len(between) <= loopFunctions[base(s.Native[i].Symbol)]
}

// callback returns a value that is the same for samples of one callback and mostly differs
// between two. A dispatcher keeps its place among its callbacks in registers.
func callback(s unwind.Sample) uint64 {
	digest := s.Callback
	for i := slices.IndexFunc(s.Native, runsNativeLoop); i >= 0; i-- {
		f := s.Native[i]
		libuv := strings.HasPrefix(f.Symbol, "uv__") || f.Symbol == "" && strings.HasPrefix(path.Base(f.Module.Path), "libuv.")
		if !libuv && !runsNativeLoop(f) && !slices.Contains(dispatchers, base(f.Symbol)) {
			break
		}
		digest = digest*31 + f.State
	}
	return digest
}

package native

import (
	"slices"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

var childFunctions = []string{
	"uv_spawn", "system", "do_system", "popen", "pclose", "fork", "__libc_fork", "_Fork", "vfork", "posix_spawn", "posix_spawnp",
}

// Interpret knows the C library's ways of starting a child, and the old way to sleep: to poll nothing.
func (r *Runtime) Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity {
	startsChild := func(f instrument.Frame) bool { return f.Module != "" && slices.Contains(childFunctions, f.Function) }
	switch {
	case slices.ContainsFunc(Callees(s), startsChild):
		seen.Cause = instrument.CauseChild
	case (seen.Syscall == "select" || seen.Syscall == "pselect6") && uint32(s.Syscall.Args[0]) == 0,
		(seen.Syscall == "poll" || seen.Syscall == "ppoll") && uint32(s.Syscall.Args[1]) == 0:
		seen.Cause = instrument.CauseSleep
	}
	return seen
}

// Callees returns a sample's frames as far as the innermost that is the user's, or a package's
// script. Only those say what the thread is doing: a forked server runs all its life under the
// call that started it.
func Callees(s *unwind.Sample) []instrument.Frame {
	for i, f := range s.Frames {
		if f.User || f.Module == "" && s.Language.Origin(f) == unwind.Dependency {
			return s.Frames[:i+1]
		}
	}
	return s.Frames
}

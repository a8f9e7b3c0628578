package explain

import (
	"math"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// reason is why a sample's thread was not in its poller.
type reason struct {
	// seen is what the scheduler takes the moment for, and meant what the stack shows it to be.
	seen, meant     instrument.Cause
	syscall, target string
}

var (
	childFunctions = []string{
		"uv_spawn", "system", "do_system", "popen", "pclose", "fork", "__libc_fork", "_Fork", "vfork", "posix_spawn", "posix_spawnp",
	}
	childModules = regexp.MustCompile(`/python3\.\d+/(subprocess|multiprocessing/(popen_\w+|process))\.py$`)
)

func classify(s unwind.Sample) (r reason) {
	switch {
	case !s.Blocked:
		r.seen = instrument.CauseCPU
	case s.Syscall == nil: // stopped or paging, which only the scheduler can tell
		return reason{seen: instrument.CauseUnknown, meant: instrument.CauseUnknown}
	default:
		r.syscall = syscalls.Name(s.Syscall.Number)
		r.seen = syscalls.Cause(r.syscall)
	}

	switch r.meant = r.seen; {
	case s.Collecting && (s.Runtime == unwind.Node || r.seen == instrument.CauseCPU || r.seen == instrument.CauseLock):
		r.meant = instrument.CauseGC
	case handlesChild(s):
		r.meant = instrument.CauseChild
	case waitsForNothing(r.syscall, s.Syscall):
		r.meant = instrument.CauseSleep
	}
	return r
}

// handlesChild looks inside the innermost of the user's frames only: a forked server runs
// all its life under the call that started it.
func handlesChild(s unwind.Sample) bool {
	for _, f := range s.Frames {
		if f.Module != "" && (slices.Contains(childFunctions, f.Function) || contains(f.Function, spawnSync)) ||
			childModules.MatchString(f.File) {
			return true
		}
		if f.User || runsAsyncio(f) || f.Module == "" && unwind.Origin(f) == unwind.Dependency {
			break
		}
		if runsLoop(f) && s.Runtime != unwind.Node {
			break
		}
	}
	return false
}

// waitsForGIL knows CPython's exported functions too, since take_gil has no name in a stripped one.
func waitsForGIL(s unwind.Sample) bool {
	return s.Runtime == unwind.Python && hasSymbol(s.Native[:min(len(s.Native), 8)], "take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread")
}

// waitsForNothing knows the old way to sleep: to poll no descriptors.
func waitsForNothing(name string, call *unwind.Syscall) bool {
	switch name {
	case "select", "pselect6":
		return uint32(call.Args[0]) == 0
	case "poll", "ppoll":
		return uint32(call.Args[1]) == 0
	}
	return false
}

// refine divides the time that the scheduler measured for each cause as its samples are divided.
// processCPU is the time that all the process's threads together ran meanwhile.
func refine(breakdown map[instrument.Cause]float64, shares map[instrument.Cause]map[instrument.Cause]float64, processCPU float64) map[instrument.Cause]float64 {
	refined := map[instrument.Cause]float64{}
	for seen, ms := range breakdown {
		var whole float64
		for _, weight := range shares[seen] {
			whole += weight
		}
		if whole == 0 {
			refined[seen] += ms
		}
		for meant, weight := range shares[seen] {
			refined[meant] += ms * weight / whole
		}
	}
	// A collector with more helpers than there are CPUs takes the CPU from its own thread. That is
	// part of the collection, as far as the process's other threads did run.
	if cpu, gc := breakdown[instrument.CauseCPU], refined[instrument.CauseGC]; cpu > 0 && gc > 0 {
		if helped := min(breakdown[instrument.CausePreempted]*min(gc/cpu, 1), processCPU-cpu); helped > 0 {
			refined[instrument.CauseGC] += helped
			refined[instrument.CausePreempted] -= helped
		}
	}
	for cause, ms := range refined {
		if refined[cause] = math.Round(ms*1e3) / 1e3; refined[cause] == 0 {
			delete(refined, cause)
		}
	}
	return refined
}

// moment is a time, and how much CPU a process had used by then.
type moment struct {
	at  time.Time
	cpu time.Duration
}

func now(pid int) moment {
	const schedulerClock = 2 // as clock_getcpuclockid makes it
	var cpu unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu) // a process that has gone uses none
	return moment{time.Now(), time.Duration(cpu.Nano())}
}

func (m moment) coresSince(earlier moment) float64 {
	if !m.at.After(earlier.at) {
		return 0
	}
	return float64(m.cpu-earlier.cpu) / float64(m.at.Sub(earlier.at))
}

// Package node is what is known of Node.js. Its folder v8 reads JavaScript frames from the heap,
// and sourcemap finds their original lines.
package node

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

// Runtime is a Node.js process.
var Runtime = &runtime{native.Runtime{Facts: facts.Traits{
	Name: instrument.RuntimeNode,
	// The last two are names of its threads.
	Programs: []string{"node", "nodejs", "node-MainThread", "DelayedTaskSche"},
	Script:   syntax,
	Design:   facts.EventLoop, LoopsOnMainThread: true, ShowsLoopFrame: true, IdleMetrics: true,
	CallsBackFirst: true, LoadsInLoop: true,
	Advice: map[instrument.Cause]string{
		instrument.CauseCPU:   "Move this work to a worker thread, or cut it into pieces that yield with setImmediate. If the input's size drives it, limit the input.",
		instrument.CauseGC:    "The collector paused the loop. Keep fewer objects alive, and check with a heap snapshot that the heap is not close to --max-old-space-size.",
		instrument.CauseIO:    "Use the asynchronous form of this call (fs.promises, a stream), or read once at start-up. console.log blocks too when its file, pipe or terminal is slow.",
		instrument.CauseLock:  "The loop waited for another thread. Use Atomics.waitAsync or a message in place of a blocking wait.",
		instrument.CauseChild: "Use spawn or execFile in place of their Sync forms. If starting the child is what is slow, start it from a small helper process.",
	},
}}}

type runtime struct{ native.Runtime }

const (
	library = "libnode"
	// spawnSync is the class that runs synchronous children, each in a loop of its own.
	spawnSync = "SyncProcessRunner"
)

func (*runtime) Recognize(p *proc.Program) (version string, ok bool) {
	binary := p.Exporter("node_module_register", library)
	return binary.VersionAfter("node.js/v"), binary != nil
}

func (r *runtime) Locate(s *unwind.Sample) facts.Place {
	place := r.Runtime.Locate(s)
	// The loop of a synchronous child counts only inside another. At start-up it is not the thread's.
	if place.Loops == 0 || place.Loops == 1 && native.HasSymbol(s.Native[r.InnermostLoop(s.Native):], spawnSync) {
		return facts.Place{Known: place.Known}
	}
	runsJavaScript := native.HasSymbol(s.Native, "SpinEventLoop", "NodeMainInstance", "4node6worker6Worker", "4node5Start")
	onMainThread := slices.ContainsFunc(s.Native, func(f unwind.NativeFrame) bool { return f.Symbol == "main" || f.Symbol == "__libc_start_main" })
	place.Housekeeping, place.Park = !runsJavaScript && !onMainThread, parkMark(s)
	return place
}

// PollsLikeWorker goes by libuv's idle metrics. Node turns them on only for the loops that run
// JavaScript, so only those make a zero poll for every wait.
func (*runtime) PollsLikeWorker(polls, zeroPolls uint64) bool {
	return zeroPolls >= max(polls-zeroPolls, 4)
}

func (r *runtime) Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity {
	switch {
	case slices.ContainsFunc(s.Native, inCollector):
		seen.Cause = instrument.CauseGC
	case slices.ContainsFunc(native.Callees(s), func(f instrument.Frame) bool { return f.Module != "" && strings.Contains(f.Function, spawnSync) }):
		seen.Cause = instrument.CauseChild
	default:
		return r.Runtime.Interpret(s, seen)
	}
	return seen
}

// collectorEntries are the ways into V8's garbage collector, as prefixes of symbols.
var collectorEntries = []string{
	"4Heap14CollectGarbage", "4Heap17CollectAllGarbage", "4Heap24PerformGarbageCollection", "4Heap26CollectAllAvailableGarbage",
	"4Heap23StartIncrementalMarking", "18IncrementalMarking4Step", "18IncrementalMarking19AdvanceOnAllocation",
	"21IncrementalMarkingJob", "20MarkCompactCollector", "18ScavengerCollector", "7Sweeper",
}

func inCollector(f unwind.NativeFrame) bool {
	rest, ok := strings.CutPrefix(f.Symbol, "_ZN2v88internal")
	return ok && native.HasPrefix(rest, collectorEntries...)
}

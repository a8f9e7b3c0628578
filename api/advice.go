package api

import (
	"cmp"

	"github.com/loopscope/loopscope/instrument"
)

// remedies holds the advice for each cause of a stall, by runtime. The empty runtime is any other.
var remedies = map[instrument.Cause]map[string]string{
	instrument.CauseCPU: {
		"node":     "Move this work to a worker thread, or cut it into pieces that yield with setImmediate. If the input's size drives it, limit the input.",
		"python":   "Move this work to a process pool with run_in_executor, or cut it into pieces that await asyncio.sleep(0).",
		"redis":    "One command or script ran long. Find it with SLOWLOG GET, and prefer SCAN, UNLINK and smaller values.",
		"embedded": "Hand this work to the loop's thread pool, or cut it into pieces that each return to the loop.",
		"":         "Move this work off the loop's thread, or cut it into pieces that each return to the loop.",
	},
	instrument.CauseGC: {
		"node": "The collector paused the loop. Keep fewer objects alive, and check with a heap snapshot that the heap is not close to --max-old-space-size.",
		"":     "The collector paused the loop. Keep fewer objects alive, and allocate less on hot paths.",
	},
	instrument.CauseIO: {
		"node":   "Use the asynchronous form of this call (fs.promises, a stream), or read once at start-up. console.log blocks too when its file, pipe or terminal is slow.",
		"python": "Use an async client for this call, or wrap it in asyncio.to_thread.",
		"redis":  "Redis waited for its disk. Check the disk's latency, and appendfsync.",
		"":       "Make this call non-blocking, or hand it to a thread pool. Check what it waits for as well.",
	},
	instrument.CauseLock: {
		"node":   "The loop waited for another thread. Use Atomics.waitAsync or a message in place of a blocking wait.",
		"python": "The loop waited for another thread, or for the GIL. Use asyncio's own locks and futures, and move CPU-bound threads to processes.",
		"":       "The loop waited for another thread. Have that thread post its result to the loop, or hold the lock for less time.",
	},
	instrument.CauseSleep: {
		"python": "Replace time.sleep with await asyncio.sleep.",
		"":       "Replace the sleep with a timer, so that the loop serves others meanwhile.",
	},
	instrument.CauseChild: {
		"node":   "Use spawn or execFile in place of their Sync forms. If starting the child is what is slow, start it from a small helper process.",
		"python": "Use asyncio.create_subprocess_exec in place of the subprocess module.",
		"redis":  "Forking to save took long. Keep the data set smaller or save on a replica, and turn transparent huge pages off.",
		"":       "Start the child without waiting for it, and take its exit as an event.",
	},
	instrument.CausePaging: {
		"": "The process waited for its own memory to be read from disk. Give it more memory, raise its cgroup's limit, or keep it out of swap.",
	},
	instrument.CauseThrottled: {
		"": "The cgroup used up its CPU quota. Raise or remove the CPU limit, or run fewer busy threads inside it.",
	},
	instrument.CausePreempted: {
		"": "Other work had the CPUs. Move that work, add CPUs, or raise this process's priority or CPU weight.",
	},
	instrument.CauseStopped: {
		"": "Something outside paused the process. Look for SIGSTOP, an attached debugger, docker pause or a checkpoint.",
	},
}

// advice says in a line what to do about an event.
func advice(e *instrument.Event) string {
	switch {
	case e.Type == instrument.Spin:
		return "Look for a descriptor that is always ready and never read or closed, or for an idle handle or zero timer that keeps re-arming itself."
	case e.Type == instrument.PoolStarved && e.LookupsCapped:
		return "Name lookups are slow and may use only half the pool. Cache them, reuse connections, check the resolver, or raise UV_THREADPOOL_SIZE."
	case e.Type == instrument.PoolStarved && e.HeldBy == instrument.JobFS:
		return "File operations hold every thread. Check the disk or mount that they wait for, run fewer at once, or raise UV_THREADPOOL_SIZE."
	case e.Type == instrument.PoolStarved:
		return "Raise UV_THREADPOOL_SIZE if there are CPUs to spare. Otherwise run fewer of these jobs at once, so that short ones get a thread."
	case e.Overload:
		return "No one callback is slow: there are too many. Add instances, shed load, or limit how much is accepted at once."
	}
	byRuntime := remedies[e.Cause]
	return cmp.Or(byRuntime[e.Runtime], byRuntime[""],
		"Where the time went was not measured. Start from the stack, and from what else the host was doing then.")
}

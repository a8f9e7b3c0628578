package instrument

import "cmp"

// GeneralAdvice says in a line what to do about the event, in words that fit any runtime.
func (e *Event) GeneralAdvice() string { return e.Type.Kind().advice(e) }

var remedies = map[Cause]string{
	CauseCPU:       "Move this work off the loop's thread, to its thread pool if it has one, or cut it into pieces that each return to the loop.",
	CauseGC:        "The collector paused the loop. Keep fewer objects alive, and allocate less on hot paths.",
	CauseIO:        "Make this call non-blocking, or hand it to a thread pool. Check what it waits for as well.",
	CauseLock:      "The loop waited for another thread. Have that thread post its result to the loop, or hold the lock for less time.",
	CauseSleep:     "Replace the sleep with a timer, so that the loop serves others meanwhile.",
	CauseChild:     "Start the child without waiting for it, and take its exit as an event.",
	CausePaging:    "The process waited for its own memory to be read from disk. Give it more memory, raise its cgroup's limit, or keep it out of swap.",
	CauseThrottled: "The cgroup used up its CPU quota. Raise or remove the CPU limit, or run fewer busy threads inside it.",
	CausePreempted: "Other work had the CPUs. Move that work, add CPUs, or raise this process's priority or CPU weight.",
	CauseStopped:   "Something outside paused the process. Look for SIGSTOP, an attached debugger, docker pause or a checkpoint.",
}

func stallAdvice(e *Event) string {
	switch {
	case e.Overload:
		return "No one callback is slow: there are too many. Add instances, shed load, or limit how much is accepted at once."
	case e.Doing == LoadingModules && e.Cause.ShowsOnStack():
		return "Load these modules at start-up, before the loop serves anyone, and not on first use."
	case e.Doing == TestRunnerWork && e.Cause.ShowsOnStack():
		return "This is the test runner's work, which the program will not do in service. It needs no change."
	case e.ManyCallbacks && e.Cause == CauseCPU:
		return "Each call is short, but many fall due together. Make this function cheaper, or limit how many run in one turn."
	}
	return cmp.Or(remedies[e.Cause], "Where the time went was not measured. Start from the stack, and from what else the host was doing then.")
}

func spinAdvice(*Event) string {
	return "Look for a descriptor that is always ready and never read or closed, or for an idle handle or zero timer that keeps re-arming itself."
}

func starvationAdvice(e *Event) string {
	switch {
	case e.LookupsCapped:
		return "Name lookups are slow and may use only half the pool. Cache them, reuse connections, check the resolver, or raise UV_THREADPOOL_SIZE."
	case e.HeldBy == JobFS:
		return "File operations hold every thread. Check the disk or mount that they wait for, run fewer at once, or raise UV_THREADPOOL_SIZE."
	}
	return "Raise UV_THREADPOOL_SIZE if there are CPUs to spare. Otherwise run fewer of these jobs at once, so that short ones get a thread."
}

package uprobes

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// PhaseTimes is what has been timed of one loop since [Programs.AddLoop].
type PhaseTimes struct {
	_, _  uint64
	phase uint64
	_, _  uint64
	// Passes has a histogram for each phase, from the timers on.
	Passes [instrument.PhaseSlots - 1]instrument.Histogram
	// HeldUp is the part of each phase's passes that went to long waits for a CPU.
	HeldUp [instrument.PhaseSlots - 1]time.Duration
}

// The probes' structures have the layouts of ours.
var (
	_ [unsafe.Sizeof(PhaseTimes{})]byte = [unsafe.Sizeof(bpfPhaseTimes{})]byte{}
	_ [unsafe.Sizeof(probes.Key{})]byte = [unsafe.Sizeof(bpfLoopKey{})]byte{}
	_ [unsafe.Sizeof(WorkLayout{})]byte = [unsafe.Sizeof(bpfPool{}.Layout)]byte{}
	_ [unsafe.Sizeof(JobTimes{})]byte   = [2 * unsafe.Sizeof(bpfPool{}.Queued)]byte{}
)

// Phase returns the phase that the loop was last seen to enter.
func (s *PhaseTimes) Phase() instrument.Phase {
	return instrument.Phase(s.phase % uint64(instrument.PhaseSlots))
}

var noTimes PhaseTimes

// AddLoop has a loop's phases timed while its process has an open window. It reports false if
// too many loops are timed.
func (p *Programs) AddLoop(loop probes.Key) bool {
	return p.objects.TimedLoops.Update(unsafe.Pointer(&loop), unsafe.Pointer(&noTimes), ebpf.UpdateAny) == nil
}

// ReadLoop copies a loop's times. It reports false unless the loop was added.
func (p *Programs) ReadLoop(loop probes.Key, into *PhaseTimes) bool {
	return p.objects.TimedLoops.Lookup(unsafe.Pointer(&loop), unsafe.Pointer(into)) == nil
}

// RemoveLoop undoes AddLoop.
func (p *Programs) RemoveLoop(loop probes.Key) {
	_ = p.objects.TimedLoops.Delete(unsafe.Pointer(&loop)) // fails only if there is none
}

// JobKinds lists the kinds of job in the order of [JobTimes].
var JobKinds = [...]instrument.JobKind{instrument.JobFS, instrument.JobDNS, instrument.JobWork, instrument.JobRandom}

// JobTimes holds each kind's times in the queue, and then each kind's times running.
type JobTimes [2 * len(JobKinds)]instrument.Histogram

func (w *Window) preparePool(layout *PoolLayout) {
	*w.pool = bpfPool{Epoch: w.programs.epochs.Add(1), Queue: layout.Queue, Threads: layout.Threads}
	*(*WorkLayout)(unsafe.Pointer(&w.pool.Layout)) = layout.Work
}

// JobTimes returns what a window for jobs has timed in this window. It changes as jobs run.
func (w *Window) JobTimes() *JobTimes { return (*JobTimes)(unsafe.Pointer(&w.pool.Queued)) }

// JobCounts returns how many jobs were submitted in this window, how many of those were admitted
// to be timed, and how many of these have yet to finish.
func (w *Window) JobCounts() (submitted, timed, unfinished int64) {
	timed = int64(atomic.LoadUint64(&w.pool.Timed))
	unfinished = atomic.LoadInt64(&w.pool.Unfinished[0]) + atomic.LoadInt64(&w.pool.Unfinished[1])
	return int64(atomic.LoadUint64(&w.pool.Submitted)), timed, unfinished
}

// Work counts this window's timed user work by the address of its function or vtable.
func (w *Window) Work() map[uint64]uint64 {
	counts := map[uint64]uint64{}
	for _, slot := range w.pool.Work {
		if slot.Address != 0 {
			counts[slot.Address] += slot.Jobs
		}
	}
	return counts
}

// QueuedSince returns when a job was submitted, if it was timed and is still in the queue.
func (w *Window) QueuedSince(job uint64) (probes.Time, bool) {
	var found bpfJob
	err := w.programs.objects.QueuedJobs.Lookup(&bpfJobKey{Epoch: w.pool.Epoch, Address: job}, &found)
	return probes.Time(found.Since), err == nil
}

// Wait stands for one or more waits in the queue.
type Wait struct {
	From, To probes.Time
	Longest  time.Duration
}

// TakeBacklog returns what has been seen since the last call: the deepest queue, and the waits
// past the threshold that have ended. From is zero if there are none.
func (w *Window) TakeBacklog() (peak int, starved Wait) {
	starved.From = probes.Time(atomic.SwapUint64(&w.pool.StarvedFrom, 0))
	if starved.From != 0 {
		starved.To = probes.Time(atomic.LoadUint64(&w.pool.StarvedTo))
		starved.Longest = time.Duration(atomic.SwapUint64(&w.pool.Longest, 0))
	}
	return int(atomic.SwapUint64(&w.pool.Peak, 0)), starved
}

package uprobes

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// Sheet is what has been timed of one loop since [Uprobes.AddSheet].
type Sheet struct {
	_, _  uint64
	phase uint64
	_     uint64
	// Passes has a histogram for each phase, from the timers on.
	Passes [instrument.PhaseSlots - 1]instrument.Histogram
}

// The probes' structures have the layouts of ours.
var (
	_ [unsafe.Sizeof(Sheet{})]byte      = [unsafe.Sizeof(bpfSheet{})]byte{}
	_ [unsafe.Sizeof(probes.Key{})]byte = [unsafe.Sizeof(bpfSheetKey{})]byte{}
	_ [unsafe.Sizeof(WorkLayout{})]byte = [unsafe.Sizeof(bpfPool{}.Layout)]byte{}
	_ [unsafe.Sizeof(JobTimes{})]byte   = [2 * unsafe.Sizeof(bpfPool{}.Queued)]byte{}
)

// Phase returns the phase that the loop was last seen to enter.
func (s *Sheet) Phase() instrument.Phase {
	return instrument.Phase(s.phase % uint64(instrument.PhaseSlots))
}

var blankSheet Sheet

// AddSheet has a loop's phases timed while its process has an open gate. It reports false if
// too many loops have a sheet.
func (u *Uprobes) AddSheet(loop probes.Key) bool {
	return u.objects.Sheets.Update(unsafe.Pointer(&loop), unsafe.Pointer(&blankSheet), ebpf.UpdateAny) == nil
}

// ReadSheet copies a loop's sheet, if it has one.
func (u *Uprobes) ReadSheet(loop probes.Key, into *Sheet) bool {
	return u.objects.Sheets.Lookup(unsafe.Pointer(&loop), unsafe.Pointer(into)) == nil
}

// DropSheet undoes AddSheet.
func (u *Uprobes) DropSheet(loop probes.Key) {
	_ = u.objects.Sheets.Delete(unsafe.Pointer(&loop)) // fails only if there is none
}

// JobKinds lists the kinds of job in the order of [JobTimes].
var JobKinds = [...]instrument.JobKind{instrument.JobFS, instrument.JobDNS, instrument.JobWork, instrument.JobRandom}

// JobTimes holds each kind's times in the queue, and then each kind's times running.
type JobTimes [2 * len(JobKinds)]instrument.Histogram

func (g *Gate) preparePool(layout *PoolLayout) {
	*g.pool = bpfPool{Window: g.uprobes.windows.Add(1), Queue: layout.Queue, Threads: layout.Threads}
	*(*WorkLayout)(unsafe.Pointer(&g.pool.Layout)) = layout.Work
}

// JobTimes returns what a gate for jobs has timed in this window. It changes as jobs run.
func (g *Gate) JobTimes() *JobTimes { return (*JobTimes)(unsafe.Pointer(&g.pool.Queued)) }

// JobCounts returns how many jobs were submitted in this window, how many of those were admitted
// to be timed, and how many of these have yet to finish.
func (g *Gate) JobCounts() (submitted, timed, unfinished int64) {
	timed = int64(atomic.LoadUint64(&g.pool.Timed))
	unfinished = atomic.LoadInt64(&g.pool.Unfinished[0]) + atomic.LoadInt64(&g.pool.Unfinished[1])
	return int64(atomic.LoadUint64(&g.pool.Submitted)), timed, unfinished
}

// Work counts this window's timed user work by the address of its function or vtable.
func (g *Gate) Work() map[uint64]uint64 {
	counts := map[uint64]uint64{}
	for _, slot := range g.pool.Work {
		if slot.Address != 0 {
			counts[slot.Address] += slot.Jobs
		}
	}
	return counts
}

// QueuedSince returns when a job was submitted, if it was timed and is still in the queue.
func (g *Gate) QueuedSince(job uint64) (probes.Time, bool) {
	var found bpfJob
	err := g.uprobes.objects.QueuedJobs.Lookup(&bpfJobKey{Window: g.pool.Window, Address: job}, &found)
	return probes.Time(found.Since), err == nil
}

// Wait stands for one or more waits in the queue.
type Wait struct {
	From, To probes.Time
	Longest  time.Duration
}

// TakeBacklog returns what has been seen since the last call: the deepest queue, and the waits
// past the threshold that have ended. From is zero if there are none.
func (g *Gate) TakeBacklog() (peak int, starved Wait) {
	if starved.From = probes.Time(atomic.SwapUint64(&g.pool.StarvedFrom, 0)); starved.From != 0 {
		starved.To = probes.Time(atomic.LoadUint64(&g.pool.StarvedTo))
		starved.Longest = time.Duration(atomic.SwapUint64(&g.pool.Longest, 0))
	}
	return int(atomic.SwapUint64(&g.pool.Peak, 0)), starved
}

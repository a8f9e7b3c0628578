package libuv

import (
	"math"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

const (
	// Where a job takes less of its loop's CPU time than shortJob, or than shortJobHits probe hits,
	// the probes change how jobs fall into batches. A window's rate then does not hold in the gap.
	shortJob     = 50 * time.Microsecond
	shortJobHits = 30
	// Nor does a rate that was taken from fewJobs.
	fewJobs = 100
	// maxUnsure is the largest share of a count that may come from such gaps.
	maxUnsure = 0.05
	uncounted = "jobs are not counted: some ran while no uprobes were attached, at a rate that cannot be estimated"
	// maxKindsOfWork bounds the names that a process can make the agent keep.
	maxKindsOfWork = 128
)

// jobTimer is the [timer] of a process's pool. The jobs of a gap are estimated from the CPU time
// that the loops used while the pool was active, at the rate of the window before.
type jobTimer struct {
	process *process
	// window is that of the open window, if any. hits is its count when it was last read.
	window *uprobes.Window
	hits   uint64
	note   string

	times    estimate
	coverage coverage
	// work counts user work by address: in all, in the open window, and in the shape.
	work      map[uint64]float64
	seenWork  map[uint64]uint64
	workShare map[uint64]float64
	names     map[uint64]string

	// departed is the CPU time of the loops that have left.
	departed time.Duration
	// marks are the last two looks, older first.
	marks [2]jobMark
	// cpuPerJob is the loops' CPU time for each job in the last window. rough says that it cannot be relied on.
	cpuPerJob time.Duration
	rough     bool
	// owed is the jobs still to be filled in, and unsure all that were estimated at a rough rate.
	owed, unsure float64
	published    map[instrument.JobKind]*instrument.JobStats
}

type jobMark struct {
	cpu       time.Duration
	submitted int64
}

func (t *jobTimer) mark(now probes.Time) jobMark {
	m := jobMark{cpu: t.departed}
	for _, l := range t.process.loops {
		m.cpu += l.cpu(now)
	}
	if t.window != nil {
		m.submitted, _, _ = t.window.JobCounts()
	}
	return m
}

// advance notes a look at the pool, which has been active since the last one, or not.
func (t *jobTimer) advance(now probes.Time, active bool) {
	m := t.mark(now)
	if t.window == nil && active && t.cpuPerJob > 0 {
		jobs := float64(m.cpu-t.marks[1].cpu) / float64(t.cpuPerJob)
		t.owed += jobs
		if t.rough {
			t.unsure += jobs
		}
	}
	t.marks = [2]jobMark{t.marks[1], m}
}

func (t *jobTimer) begin(window *uprobes.Window, now probes.Time) {
	t.advance(now, t.process.pool.active)
	t.fillGap(now)
	t.window, t.hits, t.note, t.seenWork = window, 0, "", nil
	t.coverage.begin(now)
	t.process.unsettled.Store(true) // for what was submitted before now
	t.marks[1].submitted = 0
	t.marks[0] = t.marks[1]
}

func (t *jobTimer) draining() bool {
	_, _, unfinished := t.window.JobCounts()
	return unfinished > 0
}

func (t *jobTimer) read(now probes.Time) {
	_, to := t.window.Span(now)
	t.coverage.extend(to, now)
	hits := t.window.Hits()
	if hits == t.hits {
		return
	}
	t.hits = hits
	t.times.absorb(t.window.JobTimes()[:], math.MaxInt64)
	if t.work == nil {
		t.work = map[uint64]float64{}
	}
	_, timed, _ := t.window.JobCounts()
	work := t.window.Work()
	t.workShare = map[uint64]float64{}
	for address, count := range work {
		if _, known := t.work[address]; known || len(t.work) < maxKindsOfWork {
			t.work[address] += float64(count - min(t.seenWork[address], count))
			t.workShare[address] = float64(count) / float64(max(timed, 1))
		}
	}
	t.seenWork = work
}

func (t *jobTimer) end(now probes.Time) {
	if t.window == nil {
		t.advance(now, t.process.pool.active)
		return
	}
	t.process.pool.takeBacklog(now)
	t.read(now)
	submitted, timed, _ := t.window.JobCounts()
	t.owed += float64(submitted - timed)

	// The load may have begun late in the window, so only its end counts.
	from, to := t.marks[0], t.mark(now)
	t.learnRate(to.submitted-from.submitted, to.cpu-from.cpu, t.process.programs.HitCost())
	t.marks[1], t.window = to, nil
	t.times.closeWindow()
}

// learnRate takes the jobs of a window and the CPU time beside them. The loop paid one hit for each.
func (t *jobTimer) learnRate(jobs int64, cpu, hitCost time.Duration) {
	if jobs == 0 {
		t.cpuPerJob, t.rough = shortJob, true
		return
	}
	t.cpuPerJob = max(cpu/time.Duration(jobs)-hitCost, time.Microsecond)
	t.rough = jobs < fewJobs || t.cpuPerJob < max(shortJob, shortJobHits*hitCost)
}

func (t *jobTimer) fail(err error) { t.note = "jobs are not timed: " + err.Error() }

func (t *jobTimer) fillGap(now probes.Time) {
	if t.window == nil {
		t.coverage.until = now
	}
	if t.owed < 1 || t.times.shape == nil {
		return
	}
	if begun, _ := totals(t.times.shape[:len(uprobes.JobKinds)]); begun > 0 {
		t.times.fill(t.owed / float64(begun))
	}
	for address, share := range t.workShare {
		t.work[address] += share * t.owed
	}
	t.owed = 0
}

func (t *jobTimer) fill(pool *instrument.Pool, now probes.Time) {
	switch {
	case t.process.ended:
	case t.window != nil:
		t.read(now)
	default:
		t.fillGap(now)
	}
	if t.times.total != nil && !t.times.shared {
		t.published, t.times.shared = map[instrument.JobKind]*instrument.JobStats{}, true
		for i, kind := range uprobes.JobKinds {
			if queued := &t.times.total[i].Durations; queued.Count() > 0 {
				t.published[kind] = &instrument.JobStats{Queued: *queued, Running: t.times.total[len(uprobes.JobKinds)+i].Durations}
			}
		}
	}
	pool.Jobs, pool.Share, pool.Note = t.published, t.coverage.share(), t.note
	if pool.Share == 0 && t.note == "" {
		pool.Note = "jobs are " + waitingForSlot
	}
	var count uint64
	for _, stats := range t.published {
		count += stats.Queued.Count()
	}
	if t.unsure >= 1 && t.unsure > maxUnsure*float64(count) {
		pool.Uncounted, pool.Note = true, joinNotes(pool.Note, uncounted)
		return
	}
	for address, count := range t.work {
		if name := t.names[address]; name != "" {
			if pool.Work == nil {
				pool.Work = map[string]uint64{}
			}
			pool.Work[name] += uint64(count)
		}
	}
}

// nameWork names the user work that is new, which takes the process's files.
func (p *process) nameWork() {
	t := &p.jobs
	var unnamed []uint64
	note := func(address uint64) {
		if _, named := t.names[address]; !named && len(t.names) < maxKindsOfWork {
			unnamed = append(unnamed, address)
		}
	}
	p.locked(func() {
		if t.window != nil && t.window.Hits() != t.hits {
			for address := range t.window.Work() {
				note(address)
			}
		}
		for address := range t.work {
			note(address)
		}
	})
	for _, address := range unnamed {
		name := instrument.Printable(p.library.NameWork(address))
		p.locked(func() {
			if t.names == nil {
				t.names = map[uint64]string{}
			}
			t.names[address] = name
		})
	}
}

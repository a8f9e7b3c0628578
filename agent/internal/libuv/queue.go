package libuv

import (
	"slices"

	"github.com/loopscope/loopscope/probes"
)

// sureLooks is how many looks must find a job still waiting before it is believed to be one job.
// A busy pool uses the same addresses again and again, in much the same order.
const sureLooks = 10

// queueTracker follows one of the pool's queues from look to look, to learn how long its jobs have waited.
// libuv does not note when a job was queued, so a wait counts from the job's first sighting.
type queueTracker struct {
	jobs  []queuedJob // oldest first
	looks int
	// counted is the depth at the last walk, and tail where that began.
	counted int
	tail    uint64
}

type queuedJob struct {
	address uint64
	since   probes.Time
	// firstLook is the number of the look that found it.
	firstLook int
}

// advance notes a look that found a job at the head of the queue, or zero for none.
func (q *queueTracker) advance(head uint64, now probes.Time) {
	q.looks++
	i := slices.IndexFunc(q.jobs, func(j queuedJob) bool { return j.address == head })
	switch {
	case head == 0:
		q.jobs, q.counted = nil, 0
	case i < 0:
		q.jobs = []queuedJob{{head, now, q.looks}}
	default:
		q.jobs = q.jobs[i:]
	}
}

// merge notes the whole queue. Jobs leave from anywhere but join only at the tail, so the first
// that is new or out of order begins those that are all new.
func (q *queueTracker) merge(jobs []uint64, tail uint64, now probes.Time) {
	earlier := q.jobs
	q.jobs, q.counted, q.tail = make([]queuedJob, len(jobs)), len(jobs), tail
	for i, job := range jobs {
		for len(earlier) > 0 && earlier[0].address != job {
			earlier = earlier[1:]
		}
		q.jobs[i] = queuedJob{job, now, q.looks}
		if len(earlier) > 0 {
			q.jobs[i] = earlier[0]
		}
	}
}

// depth returns how many jobs wait. If some have joined since the last walk, that is its count.
func (q *queueTracker) depth(tail uint64) int {
	if tail == q.tail {
		return len(q.jobs)
	}
	return max(q.counted, len(q.jobs))
}

// oldest returns when the job at the head was first seen, or zero, and through how many further
// looks it has stayed.
func (q *queueTracker) oldest() (since probes.Time, stayed int) {
	if len(q.jobs) == 0 {
		return 0, 0
	}
	return q.jobs[0].since, q.looks - q.jobs[0].firstLook
}

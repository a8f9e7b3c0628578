package libuv

import (
	"slices"

	"github.com/loopscope/loopscope/probes"
)

// sureLooks is how many looks must find a job still waiting before it is believed to be one job.
// A busy pool uses the same addresses again and again, in much the same order.
const sureLooks = 10

// line follows one of the pool's queues from look to look, to learn how long its jobs have waited.
// libuv does not note when a job was queued, so a wait counts from the job's first sighting.
type line struct {
	waiters []waiter // oldest first
	looks   int
	// counted is the depth at the last walk, and tail where that began.
	counted int
	tail    uint64
}

type waiter struct {
	job   uint64
	since probes.Time
	// firstLook is the number of the look that found it.
	firstLook int
}

// advance notes a look that found a job at the head of the queue, or zero for none.
func (l *line) advance(head uint64, now probes.Time) {
	l.looks++
	i := slices.IndexFunc(l.waiters, func(w waiter) bool { return w.job == head })
	switch {
	case head == 0:
		l.waiters, l.counted = nil, 0
	case i < 0:
		l.waiters = []waiter{{head, now, l.looks}}
	default:
		l.waiters = l.waiters[i:]
	}
}

// merge notes the whole queue. Jobs leave from anywhere but join only at the tail, so the first
// that is new or out of order begins those that are all new.
func (l *line) merge(jobs []uint64, tail uint64, now probes.Time) {
	earlier := l.waiters
	l.waiters, l.counted, l.tail = make([]waiter, len(jobs)), len(jobs), tail
	for i, job := range jobs {
		for len(earlier) > 0 && earlier[0].job != job {
			earlier = earlier[1:]
		}
		if l.waiters[i] = (waiter{job, now, l.looks}); len(earlier) > 0 {
			l.waiters[i] = earlier[0]
		}
	}
}

// depth returns how many jobs wait. If some have joined since the last walk, that is its count.
func (l *line) depth(tail uint64) int {
	if tail == l.tail {
		return len(l.waiters)
	}
	return max(l.counted, len(l.waiters))
}

// oldest returns when the job at the head was first seen, or zero, and through how many further
// looks it has stayed.
func (l *line) oldest() (since probes.Time, stayed int) {
	if len(l.waiters) == 0 {
		return 0, 0
	}
	return l.waiters[0].since, l.looks - l.waiters[0].firstLook
}

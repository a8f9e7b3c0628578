package libuv

import (
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

func TestOnlyARateThatHoldsIsReliedOn(t *testing.T) {
	for _, c := range []struct {
		name            string
		jobs            int64
		perJob, hitCost time.Duration
		rough           bool
	}{
		{"long jobs", 300, 66 * time.Microsecond, time.Microsecond, false},
		{"a flood", 300, 12 * time.Microsecond, time.Microsecond, true},
		{"a flood on a slow machine", 300, 66 * time.Microsecond, 4 * time.Microsecond, true},
		{"a few jobs", 3, time.Millisecond, time.Microsecond, true},
		{"no job", 0, 0, time.Microsecond, true},
	} {
		var timer jobTimer
		timer.learnRate(c.jobs, time.Duration(c.jobs)*c.perJob, c.hitCost)
		if timer.rough != c.rough || timer.cpuPerJob <= 0 {
			t.Errorf("%s: rough is %t at %s a job", c.name, timer.rough, timer.cpuPerJob)
		}
	}
}

func TestCountReturnsOnceAFloodIsASmallPartOfIt(t *testing.T) {
	timer := jobTimer{process: &process{ended: true}, unsure: 100}
	window := make([]instrument.Histogram, 8)
	for _, c := range []struct {
		jobs      uint64
		uncounted bool
	}{{300, true}, {1900, true}, {2100, false}} {
		window[0].Counts[10] = c.jobs
		timer.times.absorb(window, time.Hour)
		var pool instrument.Pool
		timer.fill(&pool, 0)
		if pool.Uncounted != c.uncounted || len(pool.Jobs) != 1 {
			t.Errorf("at %d jobs: %+v", c.jobs, pool)
		}
	}
}

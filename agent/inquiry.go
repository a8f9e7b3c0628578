package agent

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/loopscope/loopscope/agent/internal/explain"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

const (
	// Samples are firstSampleGap apart, and further as the stretch grows, up to lastSampleGap.
	firstSampleGap = 10 * time.Millisecond
	lastSampleGap  = time.Second
	// The gap is also at least sampleShare times the work of naming a sample, which a deep stack makes long.
	sampleShare = 60
	// lastSamplePatience is how long a stall's last report waits for a sample that is being named.
	lastSamplePatience = time.Second
)

// samplingBudget bounds the samples of all loops together. The first of each stretch say the
// most, so they have a budget of their own.
type samplingBudget struct{ first, further *rate.Limiter }

func newSamplingBudget() samplingBudget {
	return samplingBudget{first: rate.NewLimiter(100, 400), further: rate.NewLimiter(40, 200)}
}

// findings is what the samples of a stretch say of whether it is inside its loop.
type findings struct {
	// awaited says that the first sample is still being taken.
	awaited bool
	last    explain.Place
	// outside counts the latest samples in a row that had no loop on the stack.
	outside int
	// lastInside is when a sample last had one, and inside the stretch as it was then.
	lastInside probes.Time
	inside     probes.Stretch
}

// inquiry samples the stack of one stretch until it is stopped.
type inquiry struct {
	stretch *stretch
	// news has a value after each sample.
	news chan struct{}
	stop context.CancelFunc
	done chan struct{}

	// sampling is held while a sample is taken, and guards samples and note.
	sampling sync.Mutex
	samples  *explain.Inquiry
	note     string

	mu    sync.Mutex
	found findings
}

func inquire(s *stretch) *inquiry {
	q := &inquiry{stretch: s, news: make(chan struct{}, 1), done: make(chan struct{}), found: findings{awaited: true}}
	ctx, stop := context.WithCancel(s.follower.agent.stopping)
	q.stop = stop
	go q.run(ctx)
	return q
}

func (q *inquiry) run(ctx context.Context) {
	defer close(q.done)
	f := q.stretch.follower
	target, err := f.process.stacks()
	if err != nil {
		q.sampling.Lock()
		q.note = err.Error()
		q.sampling.Unlock()
		q.learn(func(found *findings) {})
		return
	}
	thread := target.Thread(f.loop.TID)
	defer thread.Close() //nolint:errcheck // only read
	q.sampling.Lock()
	q.samples = explain.Begin(thread, f.loop.Program.PID, f.loop.TID)
	q.sampling.Unlock()

	var cost time.Duration // the least so far, since the first loads tables and any may be preempted
	for taken := 0; ctx.Err() == nil; {
		budget := f.agent.budget.further
		if taken < 2 || q.findings().outside > 0 {
			budget = f.agent.budget.first
		}
		if budget.Allow() {
			if took := q.sample(); taken == 1 || took < cost {
				cost = took
			}
			taken++
		} else {
			f.agent.locked(func() { f.agent.drops.samples++ })
			q.learn(func(*findings) {})
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(max(probes.Now().Sub(q.stretch.start)/20, sampleShare*cost, firstSampleGap), lastSampleGap)):
		}
	}
}

// sample takes one sample, and returns how long it took to name.
func (q *inquiry) sample() (cost time.Duration) {
	f := q.stretch.follower
	var seen probes.Stretch
	var open, framed bool
	var taken time.Time
	q.sampling.Lock()
	place, err := q.samples.Sample(func() (still bool) {
		f.agent.locked(func() {
			var now probes.Stretch
			if now, still = f.loop.OpenStretch(q.stretch.start, probes.Now()); still {
				seen, open, framed, taken = now, true, f.framed, time.Now()
			}
		})
		return still
	})
	if open {
		cost = time.Since(taken)
	}
	q.sampling.Unlock()

	q.learn(func(found *findings) {
		found.last = place
		switch {
		case err != nil || !open || !place.Known:
			found.outside = 0
		case place.Loops == 0 && framed:
			found.outside++
		default:
			found.outside, found.lastInside, found.inside = 0, seen.End, seen
		}
	})
	return cost
}

func (q *inquiry) learn(update func(*findings)) {
	q.mu.Lock()
	q.found.awaited = false
	update(&q.found)
	q.mu.Unlock()
	select {
	case q.news <- struct{}{}:
	default:
	}
}

func (q *inquiry) findings() findings {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.found
}

// finish stops the sampling, and waits a while for the sample under way.
func (q *inquiry) finish() {
	q.stop()
	select {
	case <-q.done:
	case <-time.After(lastSamplePatience):
	}
}

// explain adds what the samples say to e. If a sample is slow in coming, it repeats what the
// last report said.
func (q *inquiry) explain(e *instrument.Event) {
	for tries := 0; !q.sampling.TryLock(); tries++ {
		if tries == 5 {
			if told := q.stretch.told; told != nil && len(told.Stack) > 0 {
				state, length := e.State, e.DurationMS
				*e = *told
				e.State, e.DurationMS = state, length
			}
			return
		}
		time.Sleep(time.Millisecond)
	}
	defer q.sampling.Unlock()
	if e.StackNote = q.note; q.samples != nil {
		q.samples.Fill(e)
	}
}

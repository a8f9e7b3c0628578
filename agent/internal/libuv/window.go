package libuv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// policy says how much one process's uprobes may cost it.
type policy struct {
	// steady is how many admissions a second are timed without a break.
	steady int
	// window is how many are timed at a go above that.
	window int
	// hits is how many an admission makes.
	hits int
}

// At 1.5 µs a hit, steady timing takes 0.5% of a core at most for phases and 1% for jobs, and
// windows 0.15%.
var (
	phasePolicy = policy{steady: 3000, window: 800, hits: 1}
	jobPolicy   = policy{steady: 2500, window: 250, hits: 3}
)

const (
	// hitsPerSecond is what a process that is timed in windows pays on average.
	hitsPerSecond = 1000
	// No rest between two windows is longer than longestRest.
	longestRest = 15 * time.Second
	// tenure is how long a process keeps a gate that others are waiting for.
	tenure = 30 * time.Second
	// After a failure, attaching is tried again after retryAfter.
	retryAfter = time.Minute
)

// timer keeps what the windows of one kind measure. Its methods need the process's lock.
type timer interface {
	begin(gate *uprobes.Gate, now probes.Time)
	// draining reports whether a spent gate is still following what it has admitted.
	draining() bool
	end(now probes.Time)
	fail(err error)
}

// time opens one window after another, for as long as the process is watched. active has a value
// when there is something to time. unable says why this build cannot be timed.
func (p *process) time(t timer, policy policy, seats *seats, active chan struct{}, unable error) {
	if unable != nil {
		p.locked(func() { t.fail(fmt.Errorf("in this build of libuv, %w", unable)) })
		return
	}
	uprobes, err := p.watcher.uprobes()
	if err != nil {
		p.locked(func() { t.fail(err) })
		return
	}
	p.locked(func() { p.uprobes = uprobes })

	// A quiet process soon saves up the rest, and a hot one should not pay for a whole second's worth.
	for savings := policy.steady / 4; ; {
		gate, err := seats.attach(p, active)
		rest := retryAfter
		switch {
		case gate != nil:
			var spent bool
			if rest, spent = p.runWindow(t, gate, seats, policy, savings); spent {
				savings = policy.window
			}
		case err == nil || errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH):
			return // the process has gone
		default:
			p.locked(func() { t.fail(err) })
		}
		if !p.sleep(rest) {
			return
		}
	}
}

// runWindow times the process until the gate is spent or wanted elsewhere, and gives it back.
// It returns the rest that pays for the window's hits.
func (p *process) runWindow(t timer, gate *uprobes.Gate, seats *seats, policy policy, savings int) (rest time.Duration, spent bool) {
	var paid uint64
	if p.locked(func() {
		gate.Open(time.Second/time.Duration(policy.steady), savings)
		t.begin(gate, probes.Now())
	}) {
		if spent = p.hold(gate, seats); spent {
			// What came before the last window's worth was within the steady allowance.
			paid = gate.Hits() - min(gate.Hits(), uint64(policy.window*policy.hits))
			p.drain(t, gate)
		}
		p.locked(func() { t.end(probes.Now()) })
	}
	gate.Shut()
	p.watcher.attaching.charge(func() { _ = gate.Detach() }) // closing a descriptor does not fail
	if spent {
		rest = jitter(min(time.Duration(gate.Hits()-paid)*time.Second/hitsPerSecond, longestRest))
	}
	seats.free <- gate
	return rest, spent
}

func (p *process) hold(gate *uprobes.Gate, seats *seats) (spent bool) {
	var wanted chan struct{}
	for served := time.After(tenure); ; {
		select {
		case <-gate.Spent():
			return true
		case <-served:
			wanted = seats.wanted
		case <-wanted:
			return false
		case <-p.alive.Done():
			return false
		}
	}
}

// drain waits for what a spent gate has admitted, for as long as the longest rest can pay for it.
func (p *process) drain(t timer, gate *uprobes.Gate) {
	limit := gate.Hits() + uint64(longestRest/time.Second*hitsPerSecond)
	for pause, waited := time.Millisecond, time.Duration(0); gate.Hits() < limit && waited < longestRest; pause = min(2*pause, 32*time.Millisecond) {
		draining := false
		if p.locked(func() { draining = t.draining() }); !draining || !p.sleep(pause) {
			return
		}
		waited += pause
	}
}

// sleep reports false if the process ends meanwhile.
func (p *process) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.alive.Done():
		return false
	}
}

// jitter returns d, give or take half, so that nothing falls into step with a program's own beat.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d+1) }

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
func (p *process) time(t timer, policy policy, seats *seats, active chan struct{}, find func() (*uprobes.Target, error), unable error) {
	if unable != nil {
		p.locked(func() { t.fail(fmt.Errorf("in this build of libuv, %w", unable)) })
		return
	}
	programs, err := p.watcher.uprobes()
	if err != nil {
		p.locked(func() { t.fail(err) })
		return
	}
	p.locked(func() { p.uprobes = programs })

	// A quiet process soon saves up the rest, and a hot one should not pay for a whole second's worth.
	for savings := policy.steady / 4; p.alive.Err() == nil; {
		var rest time.Duration
		target, err := find()
		if err == nil {
			rest, err = p.runWindow(t, target, seats, active, policy, savings)
			_ = target.File.Close() // only read
		}
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH) {
			return // the process has gone
		}
		if err != nil {
			p.locked(func() { t.fail(err) })
			p.awaitRetry(err)
		} else if rest > 0 {
			savings = policy.window
			p.sleep(rest)
		}
	}
}

// awaitRetry returns when it is worth attaching again after a failure, or the process has ended.
func (p *process) awaitRetry(failure error) {
	var traced *uprobes.TracedError
	if !errors.As(failure, &traced) {
		p.sleep(retryAfter)
		return
	}
	for p.alive.Err() == nil && traced.Lasts() {
		p.sleep(uprobes.RecheckEvery)
	}
}

// runWindow takes a gate, times the process until that is spent, wanted elsewhere or evicted by a
// tracer, and gives it back. If it was spent, it returns the rest that pays for the window's hits.
func (p *process) runWindow(t timer, target *uprobes.Target, seats *seats, active chan struct{}, policy policy, savings int) (rest time.Duration, err error) {
	gate, err := seats.attach(p, target, active)
	if gate == nil {
		return 0, err
	}
	p.locked(func() {
		gate.Open(time.Second/time.Duration(policy.steady), savings)
		t.begin(gate, probes.Now())
	})
	spent, err := p.hold(gate, seats)
	// What came before the last window's worth was within the steady allowance.
	paid := gate.Hits() - min(gate.Hits(), uint64(policy.window*policy.hits))
	if spent {
		err = p.drain(t, gate)
	}
	p.locked(func() { t.end(probes.Now()) })
	gate.Shut()
	p.watcher.attaching.charge(gate.Detach)
	if spent {
		rest = jitter(min(time.Duration(gate.Hits()-paid)*time.Second/hitsPerSecond, longestRest))
	}
	seats.free <- gate
	return rest, err
}

func (p *process) hold(gate *uprobes.Gate, seats *seats) (spent bool, err error) {
	var wanted chan struct{}
	for served := time.After(tenure); ; {
		select {
		case <-gate.Spent():
			return true, nil
		case err := <-gate.Evicted():
			return false, err
		case <-served:
			wanted = seats.wanted
		case <-wanted:
			return false, nil
		case <-p.alive.Done():
			return false, nil
		}
	}
}

// drain waits for what a spent gate has admitted, for as long as the longest rest can pay for it.
func (p *process) drain(t timer, gate *uprobes.Gate) error {
	limit := gate.Hits() + uint64(longestRest/time.Second*hitsPerSecond)
	deadline := time.Now().Add(longestRest)
	for pause := time.Millisecond; gate.Hits() < limit && time.Now().Before(deadline); pause = min(2*pause, 32*time.Millisecond) {
		draining := false
		p.locked(func() { draining = t.draining() })
		if !draining {
			break
		}
		select {
		case err := <-gate.Evicted():
			return err
		case <-time.After(pause):
		}
	}
	return nil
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

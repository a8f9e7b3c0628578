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

// policy says how much one process's uprobes may cost it. An admission is a job, or a hit of a
// phase's probe.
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
	// No gap between two windows is longer than longestGap.
	longestGap = 15 * time.Second
	// longestTurn is how long a process keeps a probe slot that others are waiting for.
	longestTurn = 30 * time.Second
	// After a failure, attaching is tried again after retryAfter.
	retryAfter = time.Minute
)

// timer keeps what the windows of one kind measure. Its methods need the process's lock.
type timer interface {
	begin(window *uprobes.Window, now probes.Time)
	// draining reports whether an exhausted window is still following what it has admitted.
	draining() bool
	end(now probes.Time)
	// fail says why nothing is timed until the next begin.
	fail(err error)
}

// prober opens one probe window after another on a process, for its phases or for its jobs.
type prober struct {
	process *process
	timer   timer
	policy  policy
	slots   *probeSlots
	// active has a value when there is something to time.
	active chan struct{}
	// target opens libuv's file, and may block.
	target func() (*uprobes.Target, error)
}

// start probes until the process ends, unless there is a reason why this build cannot be timed.
// It needs the process's lock.
func (r prober) start(unable error) {
	if unable != nil {
		r.timer.fail(fmt.Errorf("in this build of libuv, %w", unable))
		return
	}
	r.process.watcher.probers.Go(r.run)
}

func (r prober) run() {
	p := r.process
	programs, err := p.watcher.programs()
	if err != nil {
		p.locked(func() { r.timer.fail(err) })
		return
	}
	p.locked(func() { p.programs = programs })

	// A quiet process soon earns the rest, and a hot one should not pay for a whole second's worth.
	burst := r.policy.steady / 4
	for p.alive.Err() == nil {
		gap, err := r.runWindow(burst)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH) {
			return // the process has gone
		}
		if err != nil {
			p.locked(func() { r.timer.fail(err) })
		}
		var traced *uprobes.TracedError
		switch {
		case errors.As(err, &traced):
			for p.alive.Err() == nil && traced.Lasts() {
				p.sleep(uprobes.RecheckEvery)
			}
		case err != nil:
			p.sleep(retryAfter)
		case gap > 0:
			burst = r.policy.window
			p.sleep(gap)
		}
	}
}

// runWindow times the process until the window is exhausted, its slot is wanted elsewhere or a
// tracer arrives. If it was exhausted, it returns the gap that pays for its hits.
func (r prober) runWindow(burst int) (gap time.Duration, err error) {
	p := r.process
	window, err := r.attach()
	if err != nil {
		return 0, err
	}
	p.locked(func() {
		window.Open(time.Second/time.Duration(r.policy.steady), burst)
		r.timer.begin(window, probes.Now())
	})
	exhausted, err := r.hold(window)
	// What came before the last window's worth was within the steady rate.
	paid := window.Hits() - min(window.Hits(), uint64(r.policy.window*r.policy.hits))
	if exhausted {
		err = r.drain(window)
	}
	p.locked(func() { r.timer.end(probes.Now()) })
	window.Close()
	p.watcher.attachBudget.charge(window.Detach)
	if exhausted {
		gap = jitter(min(time.Duration(window.Hits()-paid)*time.Second/hitsPerSecond, longestGap))
	}
	r.slots.free <- window
	return gap, err
}

// attach waits for a probe slot, and attaches its window. It fails if the process ends meanwhile.
func (r prober) attach() (*uprobes.Window, error) {
	p := r.process
	endTurn, err := r.slots.awaitTurn(p.alive, r.active)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	p.sleep(p.watcher.attachBudget.debt())

	patience := time.AfterFunc(attachPatience, endTurn)
	target, err := r.target()
	patience.Stop()
	if err != nil {
		return nil, err
	}
	window, err := r.slots.take(p.alive)
	if err != nil {
		return nil, errors.Join(err, target.File.Close())
	}
	patience.Reset(attachPatience)
	p.watcher.attachBudget.charge(func() { err = window.Attach(target) })
	patience.Stop()
	if err != nil {
		r.slots.free <- window
		return nil, err
	}
	return window, nil
}

func (r prober) hold(window *uprobes.Window) (exhausted bool, err error) {
	var wanted chan struct{}
	for turnOver := time.After(longestTurn); ; {
		select {
		case <-window.Exhausted():
			return true, nil
		case err := <-window.Evicted():
			return false, err
		case <-turnOver:
			wanted = r.slots.wanted
		case <-wanted:
			return false, nil
		case <-r.process.alive.Done():
			return false, nil
		}
	}
}

// drain waits for what an exhausted window has admitted, for as long as the longest gap can pay for it.
func (r prober) drain(window *uprobes.Window) error {
	limit := window.Hits() + uint64(longestGap/time.Second*hitsPerSecond)
	deadline := time.Now().Add(longestGap)
	for pause := time.Millisecond; window.Hits() < limit && time.Now().Before(deadline); pause = min(2*pause, 32*time.Millisecond) {
		draining := false
		r.process.locked(func() { draining = r.timer.draining() })
		if !draining {
			break
		}
		select {
		case err := <-window.Evicted():
			return err
		case <-time.After(pause):
		}
	}
	return nil
}

// jitter returns d, give or take half, so that nothing falls into step with a program's own beat.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d+1) }

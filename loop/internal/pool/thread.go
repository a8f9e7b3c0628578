package pool

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/spin"
)

const (
	briefJob   = 20 * time.Microsecond
	standbyNap = 500 * time.Microsecond
)

// thread is guarded by its pool's lock.
type thread struct {
	// job is a copy, since a job is its loop's again before its thread is free.
	job             meter.Running
	busy, dismissed bool
	wake, exited    chan struct{}
}

// wake sends a thread to the queue, if one is free and a job may start.
func (p *Pool) wake() {
	switch last := len(p.idle) - 1; {
	case p.waking || p.standby && p.crowded() || p.next() == nil:
	case last >= 0:
		p.idle[last].wake <- struct{}{}
		p.idle, p.waking = p.idle[:last], true
	case len(p.threads) < p.size:
		t := &thread{wake: make(chan struct{}, 1), exited: make(chan struct{})}
		p.threads, p.waking = append(p.threads, t), true
		go p.work(t)
	}
}

func (p *Pool) work(t *thread) {
	defer close(t.exited)
	for awake := true; awake; _, awake = <-t.wake {
		p.drain(t)
	}
}

// crowded reports whether one more running thread would leave no processor for a loop.
func (p *Pool) crowded() bool { return p.gauges.Busy >= max(spin.Processors()-1, 1) }

// standBy holds a thread back while those at work are getting through brief jobs on all the
// processors that there are. One more would only take a loop's. If they block, it joins them.
func (p *Pool) standBy(t *thread) {
	for brisk := p.brief; brisk && !p.standby && p.crowded(); {
		before := p.finished
		p.standby = true
		p.mu.Unlock()
		time.Sleep(standbyNap)
		p.mu.Lock()
		if t.dismissed {
			return
		}
		p.standby = false
		brisk = p.finished-before >= uint64(standbyNap/briefJob)
	}
}

// drain runs jobs until none may start.
func (p *Pool) drain(t *thread) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.dismissed {
		return
	}
	p.waking = false
	p.standBy(t)
	if !t.dismissed {
		p.collect(true)
	}
	for now, streak := meter.Now(), 0; !t.dismissed; {
		if j := p.next(); j != nil {
			p.dequeue(j, now)
			now = p.run(t, j)
			streak++
			continue
		}
		if streak > 1 && p.brief && (p.waking || p.standby) { // more are likely on their way
			p.mu.Unlock()
			spin.Pause()
			now = meter.Now()
			p.mu.Lock()
		}
		if streak = 0; t.dismissed {
			return
		}
		if p.collect(true); p.next() != nil {
			continue
		}
		if p.collect(false); p.next() == nil {
			p.idle = append(p.idle, t)
			return
		}
	}
}

// run runs a job without the lock, and returns when it finished. A panic is not recovered.
func (p *Pool) run(t *thread, j *Job) (finished time.Duration) {
	lookups := 0
	if j.Kind == record.DNS {
		lookups = 1
	}
	t.job, t.busy = j.Running, true
	p.gauges.Busy++
	p.lookupsRunning += lookups
	p.wake()
	p.mu.Unlock()

	returned := false
	defer func() {
		if !returned {
			// Raise a panic again at once: handing the job back could let the program exit first.
			if cause := recover(); cause != nil {
				p.mu.Lock()
				panic(cause)
			}
		}
		finished = meter.Now()
		j.Times.Finished = finished
		brief := j.Brief()
		j.Task.Finish()
		p.mu.Lock()
		t.busy, p.brief = false, brief
		p.finished++
		p.gauges.Busy--
		p.lookupsRunning -= lookups
		if !returned { // the job called runtime.Goexit
			p.threads = slices.DeleteFunc(p.threads, func(other *thread) bool { return other == t })
			p.wake()
		}
	}()
	j.Task.Run()
	returned = true
	return
}

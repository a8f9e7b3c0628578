// Package pool runs blocking jobs for event loops, under libuv's rules: first come, first served,
// except that name lookups may hold only half of the threads.
package pool

import (
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/ring"
	"github.com/loopscope/loopscope/loop/record"
)

// Task is what a job does.
type Task interface {
	// Run does the work, on a thread of the pool.
	Run()
	// Finish hands the job back, after Run has returned or has ended its goroutine.
	Finish()
}

// Job is a task's place in the pool. It belongs to the pool from Submit until Finish or Cancel.
type Job struct {
	meter.Running
	Task Task
	// Monitor watches the job's loop, if that is measured.
	Monitor *meter.Monitor
	Times   meter.JobTimes

	link ring.Link[Job]
}

// Pool is a queue of jobs and the goroutines that run them, called threads after libuv's. The
// zero value is ready to be opened, and safe for concurrent use.
type Pool struct {
	mu    sync.Mutex
	users int
	size  int
	// threads are started as jobs need them. The last to become idle is the first to be woken.
	threads, idle []*thread
	// waking says that a thread is on its way to the queue. If it leaves work there, it wakes the next.
	waking bool

	queue, lookups  ring.List[Job]
	gauges          record.Gauges
	lookupsRunning  int
	served          meter.Wait
	recentMaxQueued int64
}

type thread struct {
	job          *Job
	wake, exited chan struct{}
	dismissed    bool
}

// Open adds a user. The first decides the number of threads.
func (p *Pool) Open(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users++; p.users == 1 {
		p.size = size
	}
}

// Close removes a user, all of whose jobs have finished. The threads end with the last.
func (p *Pool) Close(monitor *meter.Monitor) {
	p.mu.Lock()
	if p.served.Monitor == monitor {
		p.served = meter.Wait{}
	}
	var threads []*thread
	if p.users--; p.users == 0 {
		threads, p.threads, p.idle, p.waking = p.threads, nil, nil, false
	}
	for _, t := range threads {
		t.dismissed = true
		close(t.wake)
	}
	p.mu.Unlock()
	for _, t := range threads {
		<-t.exited
	}
}

// Submit queues a job.
func (p *Pool) Submit(j *Job) {
	j.link.Owner, j.Times.Queued = j, meter.Now()
	p.mu.Lock()
	if j.Kind == record.DNS {
		p.lookups.PushBack(&j.link)
	} else {
		p.queue.PushBack(&j.link)
	}
	g := &p.gauges
	g.Threads = int64(p.size)
	g.Queued++
	g.PeakQueued, p.recentMaxQueued = max(g.PeakQueued, g.Queued), max(p.recentMaxQueued, g.Queued)
	p.wake()
	p.mu.Unlock()
}

// Cancel takes a job out of the queue, and reports whether it was there.
func (p *Pool) Cancel(j *Job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !j.link.Linked() {
		return false
	}
	p.dequeue(j, meter.Now())
	j.Times.Finished = j.Times.Started
	return true
}

// next returns the oldest job that may start.
func (p *Pool) next() *Job {
	if p.lookupsRunning >= (p.size+1)/2 {
		return p.queue.Front()
	}
	return p.oldest()
}

func (p *Pool) oldest() *Job {
	job, lookup := p.queue.Front(), p.lookups.Front()
	if job == nil || lookup != nil && lookup.Times.Queued < job.Times.Queued {
		return lookup
	}
	return job
}

func (p *Pool) dequeue(j *Job, now time.Duration) {
	j.link.Remove()
	p.gauges.Queued--
	j.Times.Started = max(now, j.Times.Queued)
	if j.Monitor != nil && now-j.Times.Queued > p.served.To-p.served.From {
		p.served = meter.Wait{Monitor: j.Monitor, From: j.Times.Queued, To: now}
	}
}

// wake sends a thread to the queue, if one is free and a job may start.
func (p *Pool) wake() {
	switch last := len(p.idle) - 1; {
	case p.waking || p.next() == nil:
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

// drain runs jobs until none may start.
func (p *Pool) drain(t *thread) {
	now := meter.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.dismissed {
		return
	}
	p.waking = false
	for !t.dismissed {
		j := p.next()
		if j == nil {
			p.idle = append(p.idle, t)
			return
		}
		p.dequeue(j, now)
		now = p.run(t, j)
	}
}

// run runs a job without the lock, and returns when it finished. A panic is not recovered.
func (p *Pool) run(t *thread, j *Job) (finished time.Duration) {
	lookups := 0
	if j.Kind == record.DNS {
		lookups = 1
	}
	t.job = j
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
		j.Task.Finish()
		p.mu.Lock()
		t.job = nil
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

// Gauges returns the pool's state.
func (p *Pool) Gauges() record.Gauges {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gauges
}

// Backlog describes the wait for threads, and forgets the jobs that have left the queue.
func (p *Pool) Backlog() meter.Backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := meter.Backlog{Served: p.served, MaxQueued: int(p.recentMaxQueued), Threads: p.size}
	p.served, p.recentMaxQueued = meter.Wait{}, p.gauges.Queued
	if j := p.oldest(); j != nil {
		b.Waiting = meter.Wait{Monitor: j.Monitor, From: j.Times.Queued, To: meter.Now()}
		for _, t := range p.threads {
			if t.job != nil {
				b.Running = append(b.Running, t.job.Running)
			}
		}
	}
	return b
}

// Package pool runs blocking jobs for event loops, under libuv's rules: first come, first served,
// except that name lookups may hold only half of the threads.
package pool

import (
	"time"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/ring"
	"github.com/loopscope/loopscope/loop/internal/spin"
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
	Task Task
	// Monitor watches the job's loop, if that is measured.
	Monitor *meter.Monitor
	link    ring.Link[Job]
	meter.Running
	Times meter.JobTimes
}

// Brief reports whether a job that has finished took less than waking a thread does.
func (j *Job) Brief() bool { return j.Times.Finished-j.Times.Started < briefJob }

// Pool is a queue of jobs and the goroutines that run them, called threads after libuv's. The
// zero value is ready to be opened, and safe for concurrent use.
type Pool struct {
	// New jobs are left in the intake while it is open, so that loops and threads do not fight over
	// a lock for each. It is open only while a free thread is sure to come. Its lock is taken after mu.
	intake struct {
		spin.Mutex
		open bool
		jobs []*Job
	}
	_ [64]byte // keeps the intake on a cache line of its own

	mu    spin.Mutex
	users int
	size  int
	// threads are started as jobs need them. The last to become idle is the first to be woken.
	threads, idle []*thread
	// waking says that a thread is on its way to the queue. If it leaves work there, it wakes the next.
	waking bool
	// standby says that a thread waits to see whether it is needed, and brief that the last job was.
	standby, brief bool
	finished       uint64

	queue, lookups  ring.List[Job]
	collected       []*Job
	gauges          record.Gauges
	lookupsRunning  int
	served          meter.Wait
	recentMaxQueued int64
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
		threads, p.threads, p.idle, p.waking, p.standby = p.threads, nil, nil, false, false
		p.collect(false)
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
	j.Times.Queued = meter.Now()
	in := &p.intake
	in.Lock()
	in.jobs = append(in.jobs, j)
	open := in.open
	in.Unlock()
	if !open {
		p.lockWhole()
		p.mu.Unlock()
	}
}

// collect moves the jobs in the intake to the queue. A thread on standby is slow to come, so that
// keeps the intake open only if others are at work.
func (p *Pool) collect(atWork bool) {
	open := p.waking || p.standby && atWork
	in, g := &p.intake, &p.gauges
	in.Lock()
	p.collected, in.jobs, in.open = in.jobs, p.collected[:0], open
	in.Unlock()
	for i, j := range p.collected {
		if j.link.Owner, p.collected[i] = j, nil; j.Kind == record.DNS {
			p.lookups.PushBack(&j.link)
		} else {
			p.queue.PushBack(&j.link)
		}
		g.Threads = int64(p.size)
	}
	g.Queued += int64(len(p.collected))
	g.PeakQueued, p.recentMaxQueued = max(g.PeakQueued, g.Queued), max(p.recentMaxQueued, g.Queued)
}

// lockWhole locks the pool, with all its jobs in the queue.
func (p *Pool) lockWhole() {
	p.mu.Lock()
	p.collect(p.crowded())
	p.wake()
}

// Cancel takes a job out of the queue, and reports whether it was there.
func (p *Pool) Cancel(j *Job) bool {
	p.lockWhole()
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

// Gauges returns the pool's state.
func (p *Pool) Gauges() record.Gauges {
	p.lockWhole()
	defer p.mu.Unlock()
	return p.gauges
}

// Backlog describes the wait for threads, and forgets the jobs that have left the queue.
func (p *Pool) Backlog() meter.Backlog {
	p.lockWhole()
	defer p.mu.Unlock()
	b := meter.Backlog{Served: p.served, MaxQueued: int(p.recentMaxQueued), Threads: p.size}
	p.served, p.recentMaxQueued = meter.Wait{}, p.gauges.Queued
	if j := p.oldest(); j != nil {
		b.Waiting = meter.Wait{Monitor: j.Monitor, From: j.Times.Queued, To: meter.Now()}
		for _, t := range p.threads {
			if t.busy {
				b.Running = append(b.Running, t.job)
			}
		}
	}
	return b
}

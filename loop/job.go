package loop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/pool"
)

// threads is the pool that all loops of the process share.
var threads pool.Pool

// poolSize reads UV_THREADPOOL_SIZE, and keeps it from 1 to 1,024 as libuv does.
func poolSize() (int, error) {
	text := strings.TrimSpace(os.Getenv("UV_THREADPOOL_SIZE"))
	if text == "" {
		return 4, nil
	}
	size, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("UV_THREADPOOL_SIZE is %q, not a number of threads", text)
	}
	return min(max(size, 1), 1024), nil
}

// errGoexit is the result of a job that did not return.
var errGoexit = errors.New("the job ended its goroutine")

// Job is a request to the thread pool. It keeps its loop alive until its callback has run.
type Job struct {
	job *job
	use uint64
}

// Cancel takes the job out of the queue, and reports whether it was still there. Its callback
// then gets [ErrCanceled].
func (j Job) Cancel() bool { return j.job != nil && j.job.use == j.use && j.job.cancel() }

// keepJobs is how many finished jobs a loop keeps for reuse.
const keepJobs = 1024

// job is the memory of a [Job], which is reused.
type job struct {
	pool.Job
	loop    *Loop
	ctx     context.Context
	work    func() error
	err     error
	started bool

	done func(error)
	// pc is the user's callback, which done may wrap.
	pc uintptr
	// name is the operation, unless it is user work.
	name string
	use  uint64
	// slot is the job's index among its loop's.
	slot int
}

// Work runs work on the thread pool, and then done on the loop with its result. The callback, which
// may be nil, carries ctx. If ctx has ended when the job's turn comes, done gets its error and work
// is not run. A panic in work ends the program, as in any goroutine.
func (l *Loop) Work(ctx context.Context, work func() error, done func(error)) (Job, error) {
	if err := l.accepts("queue work", work != nil); err != nil {
		return Job{}, err
	}
	j := l.newJob(ctx, record.Work, "", work, done)
	j.PC = meter.PC(work)
	return l.submit(j), nil
}

// fetch queues an operation that has a result.
func fetch[T any](ctx context.Context, l *Loop, kind record.Kind, name string, work func() (T, error), done func(T, error)) (Job, error) {
	if err := l.accepts(name, done != nil); err != nil {
		return Job{}, err
	}
	var result T
	j := l.newJob(ctx, kind, name, func() (err error) { result, err = work(); return err }, func(err error) { done(result, err) })
	j.pc = meter.PC(done)
	return l.submit(j), nil
}

func (l *Loop) newJob(ctx context.Context, kind record.Kind, name string, work func() error, done func(error)) (j *job) {
	if ctx == nil {
		ctx = context.Background()
	}
	if last := len(l.spareJobs) - 1; last >= 0 {
		j, l.spareJobs = l.spareJobs[last], l.spareJobs[:last]
	} else {
		j = &job{loop: l, slot: len(l.jobs)}
		j.Task, j.Monitor = j, l.monitor
		l.jobs = append(l.jobs, j)
	}
	j.Running, j.ctx, j.name, j.work, j.done = meter.Running{Kind: kind}, ctx, name, work, done
	if done != nil {
		j.pc = meter.PC(done)
	}
	return j
}

func (l *Loop) recycle(j *job) {
	j.ctx, j.work, j.done, j.err, j.started = nil, nil, nil, nil, false
	j.use++
	if len(l.spareJobs) < keepJobs {
		l.spareJobs = append(l.spareJobs, j)
		return
	}
	last := len(l.jobs) - 1
	l.jobs[j.slot], l.jobs[last].slot = l.jobs[last], j.slot
	l.jobs[last], l.jobs = nil, l.jobs[:last]
}

func (l *Loop) submit(j *job) Job {
	l.request(j.Kind, 1)
	threads.Submit(&j.Job)
	if l.monitor != nil && l.monitor.Dozing() { // the loop is not running
		l.monitor.Rouse()
	}
	return Job{j, j.use}
}

func (j *job) cancel() bool {
	if !threads.Cancel(&j.Job) {
		return false
	}
	j.err = ErrCanceled
	j.loop.handBack(j)
	return true
}

// Run is called on a thread of the pool.
func (j *job) Run() {
	if j.err = j.ctx.Err(); j.err == nil {
		j.started, j.err = true, errGoexit
		j.err = j.work()
	}
}

// Finish is called on a thread of the pool.
func (j *job) Finish() { j.loop.handBack(j) }

func (j *job) deliver() {
	l, kind, done, err, ctx := j.loop, j.Kind, j.done, j.err, carried(j.ctx)
	l.request(kind, -1)
	l.inbox.brisk = j.Brief()
	if j.started {
		l.meter.Delivered(kind, j.Times)
	}
	if ctx != nil && l.meter.Tracing() {
		if kind == record.Work {
			j.name = meter.Function(j.PC).Function
		}
		l.meter.TraceJob(instrument.JobTrace{Context: j.ctx, Kind: kind.Job(), Name: j.name, Err: err}, j.Times)
	}
	l.recycle(j)
	if done != nil {
		l.meter.Call(kind, j.pc, ctx)
		done(err)
	}
}

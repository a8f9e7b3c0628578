package loop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/pool"
	"github.com/loopscope/loopscope/loop/internal/ring"
	"github.com/loopscope/loopscope/loop/record"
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
	job  pool.Job
	loop *Loop
	ctx  context.Context
	// name is the operation, unless it is user work.
	name string
	work func() error
	done func(error)
	// pc is the user's callback, which done may wrap.
	pc      uintptr
	err     error
	started bool
	link    ring.Link[Job]
}

// Work runs work on the thread pool, and then done on the loop with its result. The callback, which
// may be nil, carries ctx. If ctx has ended when the job's turn comes, done gets its error and work
// is not run. A panic in work ends the program, as in any goroutine.
func (l *Loop) Work(ctx context.Context, work func() error, done func(error)) (*Job, error) {
	if err := l.accepts("queue work", work != nil); err != nil {
		return nil, err
	}
	j := newJob(ctx, "", work, done)
	j.job.PC = meter.PC(work)
	return l.submit(record.Work, j), nil
}

func newJob(ctx context.Context, name string, work func() error, done func(error)) *Job {
	j := &Job{ctx: ctx, name: name, work: work, done: done}
	if done != nil {
		j.pc = meter.PC(done)
	}
	return j
}

// fetch queues an operation that has a result.
func fetch[T any](ctx context.Context, l *Loop, kind record.Kind, name string, work func() (T, error), done func(T, error)) (*Job, error) {
	if err := l.accepts(name, done != nil); err != nil {
		return nil, err
	}
	var result T
	return l.submit(kind, &Job{
		ctx: ctx, name: name, pc: meter.PC(done),
		work: func() (err error) { result, err = work(); return err },
		done: func(err error) { done(result, err) },
	}), nil
}

func (l *Loop) submit(kind record.Kind, j *Job) *Job {
	j.loop, j.link.Owner = l, j
	j.job.Kind, j.job.Task, j.job.Monitor = kind, (*task)(j), l.monitor
	l.jobs.PushBack(&j.link)
	l.request(kind, 1)
	threads.Submit(&j.job)
	if l.monitor != nil && l.monitor.Dozing() { // the loop is not running
		l.monitor.Rouse()
	}
	return j
}

// Cancel takes the job out of the queue, and reports whether it was still there. Its callback
// then gets [ErrCanceled].
func (j *Job) Cancel() bool {
	if !threads.Cancel(&j.job) {
		return false
	}
	j.err = ErrCanceled
	j.loop.handBack(j)
	return true
}

// task is a job as the pool's threads see it.
type task Job

func (t *task) Run() {
	if t.err = t.ctx.Err(); t.err != nil {
		return
	}
	t.started, t.err = true, errGoexit
	t.err = t.work()
}

func (t *task) Finish() { t.loop.handBack((*Job)(t)) }

func (j *Job) deliver() {
	l, kind, ctx := j.loop, j.job.Kind, carried(&j.ctx)
	j.link.Remove()
	l.request(kind, -1)
	if j.started {
		l.meter.Delivered(kind, j.job.Times)
	}
	if ctx != nil && l.meter.Tracing() {
		name := j.name
		if kind == record.Work {
			name = meter.Function(j.job.PC).Function
		}
		l.meter.TraceJob(instrument.JobTrace{Context: j.ctx, Kind: kind.Job(), Name: name, Err: j.err}, j.job.Times)
	}
	if j.done != nil {
		l.meter.Call(kind, j.pc, ctx)
		j.done(j.err)
	}
}

package loop

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
)

type mode uint8

const (
	untilDone mode = iota
	once
	noWait
)

// pendingPasses caps the passes through the pending phase after a poll.
const pendingPasses = 8

// Run runs the loop on the calling goroutine until it is no longer [Loop.Alive], [Loop.Stop] is
// called, or ctx ends, in which case it returns the context's error. It may be called again.
//
// The goroutine has the profiler labels of ctx and one more, "loop". It is locked to its thread,
// except while it waits in a process with GOMAXPROCS=1. A panic in a callback passes through Run.
func (l *Loop) Run(ctx context.Context) error { return l.runOpen(ctx, untilDone) }

// RunOnce runs one iteration, in which it waits for an event if there is nothing else to do.
func (l *Loop) RunOnce(ctx context.Context) error { return l.runOpen(ctx, once) }

// RunNoWait runs one iteration without waiting.
func (l *Loop) RunNoWait(ctx context.Context) error { return l.runOpen(ctx, noWait) }

func (l *Loop) runOpen(ctx context.Context, mode mode) error {
	if !l.running.Load() && l.closed && !l.drained {
		return fmt.Errorf("run: %w", ErrClosed)
	}
	return l.run(ctx, mode)
}

func (l *Loop) run(ctx context.Context, mode mode) error {
	if !l.running.CompareAndSwap(false, true) {
		return fmt.Errorf("run: %w", ErrRunning)
	}
	defer l.running.Store(false)
	if err := ctx.Err(); err != nil {
		return err
	}
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, l.wake)()
	}
	if l.monitor != nil {
		defer pprof.SetGoroutineLabels(ctx)
		ctx = pprof.WithLabels(ctx, pprof.Labels(meter.Label, l.monitor.ID()))
		pprof.SetGoroutineLabels(ctx)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	l.resume()
	l.base = ctx
	l.meter.Enter()
	defer func() {
		l.meter.Leave()
		l.base, l.stopping = context.Background(), false
	}()
	l.panicked = true
	err := l.iterate(mode)
	l.panicked = false
	if l.drained && !l.Alive() {
		l.closed, l.drained = false, false
		l.inbox.refuse(false)
	}
	return cmp.Or(err, ctx.Err())
}

// iterate is the loop. A phase with nothing to do returns at once, and reads no clock.
func (l *Loop) iterate(mode mode) error {
	l.now = l.meter.Now()
	alive := l.Alive()
	if mode == untilDone && alive && !l.stopping {
		l.runTimers()
	}
	for alive && !l.stopping {
		hadWork := !l.pending.empty() || !l.idle.empty()
		l.runPending()
		l.runHooks(instrument.Idle, &l.idle)
		l.runHooks(instrument.Prepare, &l.prepare)

		l.meter.Iterate()
		if err := l.poll(l.timeout(mode, hadWork)); err != nil {
			return err
		}
		for pass := 0; pass < pendingPasses && !l.pending.empty(); pass++ {
			l.runPending()
		}
		l.runHooks(instrument.Check, &l.check)
		l.runClosing()

		l.now = l.meter.Now()
		l.runTimers()
		alive = mode == untilDone && l.Alive()
	}
	return nil
}

const (
	forever = -time.Millisecond
	// longestWait is the most that a poller can be asked for.
	longestWait = math.MaxInt32 * time.Millisecond
)

// timeout returns how long the poll may wait, in whole milliseconds, and the rule that says so.
func (l *Loop) timeout(mode mode, hadWork bool) (time.Duration, record.Reason) {
	switch {
	case mode == noWait:
		return 0, record.NoWait
	case l.stopping:
		return 0, record.Stopping
	case l.referenced == 0 && l.requests == 0:
		return 0, record.NothingActive
	case !l.idle.empty():
		return 0, record.IdleActive
	case !l.pending.empty():
		return 0, record.CallbackPending
	case l.isClosing():
		return 0, record.HandleClosing
	case mode == once && hadWork:
		return 0, record.OnceHadWork
	case !l.due.empty():
		return 0, record.TimerDue
	case len(l.timers.entries) == 0:
		return forever, record.NoTimer
	case l.timers.earliest() <= l.now:
		return 0, record.TimerDue
	}
	return roundUp(min(l.timers.earliest()-l.now, longestWait)), record.NextTimer
}

func roundUp(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1) / time.Millisecond * time.Millisecond
}

// completion is a request's callback, with the result to call it with.
type completion struct {
	done func(error)
	err  error
	ctx  *context.Context
	kind record.Kind
}

// complete has done, which may be nil, called in the next pending phase.
func (l *Loop) complete(kind record.Kind, ctx *context.Context, done func(error), err error) {
	if done != nil {
		l.pending.push(completion{done, err, ctx, kind})
	}
}

func (l *Loop) runPending() {
	if l.pending.empty() {
		return
	}
	l.meter.Begin(instrument.Pending)
	l.callPending(l.pending.len())
	l.meter.End()
}

// callPending runs the oldest n pending callbacks.
func (l *Loop) callPending(n int) {
	for range n {
		c := l.pending.pop()
		l.meter.Call(c.kind, meter.PC(c.done), c.ctx)
		c.done(c.err)
	}
}

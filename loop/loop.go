package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/ring"
	"github.com/loopscope/loopscope/loop/internal/spin"
)

// Errors that callers may want to tell apart. They may be wrapped.
var (
	// ErrClosed reports the use of a loop or a handle after its Close.
	ErrClosed = errors.New("use of a closed loop or handle")
	// ErrRunning reports a Run or a Close of a loop that is running.
	ErrRunning = errors.New("the loop is already running")
	// ErrCanceled is the result of a request that was cancelled, or whose handle was closed.
	// It is [context.Canceled].
	ErrCanceled = context.Canceled

	errNoCallback = errors.New("the callback is nil")
)

// Config holds a loop's settings. The zero value is useful.
type Config struct {
	// Name tells the loop from others of its process in reports.
	Name string
	// Threshold is how long a busy stretch, or a job's wait for a thread, may last before it is
	// reported. Zero means 100 ms.
	Threshold time.Duration
	// Unmeasured turns the instrument off.
	Unmeasured bool
	// Resolver looks up names. Nil means the default one.
	Resolver *net.Resolver
}

// Loop is an event loop. See the package's contract for what may be called from where.
type Loop struct {
	meter  meter.Meter
	poller poller.Poller
	// monitor outlives the meter's use of it. It is nil if the loop is not measured.
	monitor  *meter.Monitor
	resolver *net.Resolver

	now time.Duration
	// base is the context given to Run.
	base     context.Context
	running  atomic.Bool
	stopping bool
	// closed says that the loop takes no new work, and drained that this lasts only until it has run out.
	closed, drained bool
	// panicked says that the last run did not return.
	panicked bool
	// hot says that the last poll found events at once, so the next may well do.
	hot bool
	// yielded is when the loop last passed through Go's scheduler.
	yielded time.Duration

	// referenced counts the active handles that keep the loop alive, and requests the active requests.
	referenced, requests int
	// owners holds the open handles that own something, as against timers and hooks.
	owners ring.List[resource]
	// jobs holds every job that the loop has made and kept, and spareJobs those that are not in use.
	jobs, spareJobs []*job

	timers               timerHeap
	due                  queue[*Timer]
	idle, prepare, check pass[Hook]
	// asyncs are the user's; late ones, for signals and child exits, run after them.
	asyncs, late pass[async]
	pending      queue[completion]
	// closing holds the handles that wait for their close callbacks, and closingNow those whose
	// turn has come.
	closing, closingNow []*handle

	io    ioState
	inbox inbox
}

// newPoller is replaced by tests.
var newPoller = poller.New

// New returns a loop that is ready to run. Close it to release it.
func New(config Config) (*Loop, error) {
	if config.Threshold < 0 {
		return nil, fmt.Errorf("new loop: the threshold %v is negative", config.Threshold)
	}
	size, err := poolSize()
	if err != nil {
		return nil, fmt.Errorf("new loop: %w", err)
	}
	l := &Loop{base: context.Background(), now: meter.Now(), resolver: config.Resolver}
	if l.poller, err = newPoller(); err != nil {
		return nil, fmt.Errorf("new loop: %w", err)
	}
	if !config.Unmeasured {
		if l.monitor, err = all.Watch(config.Name, cmp.Or(config.Threshold, instrument.DefaultThreshold)); err != nil {
			return nil, errors.Join(fmt.Errorf("new loop: %w", err), l.poller.Close())
		}
	}
	l.meter = meter.New(l.monitor)
	spin.Check()
	threads.Open(size)
	return l, nil
}

// Close closes every handle, cancels the jobs that are queued, waits for those that are running,
// and runs the callbacks that are owed. It then releases the loop. It must not be called while
// the loop runs; from a callback, use [Loop.Stop] or [Loop.Drain].
//
// After a panic has passed through Run, Close waits for running jobs only for a second, so that a
// deferred Close cannot hide the panic. It then returns an error, and may be called again.
func (l *Loop) Close() error {
	if l.running.Load() {
		return fmt.Errorf("close loop: %w", ErrRunning)
	}
	if l.inbox.released {
		return nil
	}
	l.drained = false
	l.closeAll()
	ctx := context.Background()
	if l.panicked {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	for l.Alive() {
		if err := l.run(ctx, untilDone); err != nil {
			return fmt.Errorf("close loop: wait for its jobs: %w", err)
		}
	}
	l.inbox.release()
	err := errors.Join(l.meter.Close(), l.io.close(), l.poller.Close())
	threads.Close(l.monitor)
	return err
}

// closeAll refuses new work, closes every handle and cancels every queued job.
func (l *Loop) closeAll() {
	l.closed = true
	l.inbox.refuse(true)
	for h := range l.Handles() {
		h.Close()
	}
	for _, j := range l.jobs {
		j.cancel()
	}
}

// Alive reports whether the loop has an active handle that is referenced, an active request,
// a callback that is pending or posted, or a handle that is closing.
func (l *Loop) Alive() bool {
	return l.referenced > 0 || l.requests > 0 || !l.pending.empty() || !l.due.empty() || l.isClosing() || l.inbox.hasPosts()
}

// Stop makes Run return when the iteration has finished. Before Run, it makes the next Run
// return at once. From another goroutine, cancel Run's context.
func (l *Loop) Stop() { l.stopping = true }

// Now returns the loop's time, from which timers count. It is read when Run starts, after each
// poll and before the timers, and stands still in between.
func (l *Loop) Now() time.Time { return meter.Time(l.now) }

// UpdateNow reads the clock, so that a timer started after long work gets its whole delay.
func (l *Loop) UpdateNow() { l.now = l.meter.Clock() }

// Context returns the context that the running callback carries, or else the one given to Run.
func (l *Loop) Context() context.Context {
	if ctx := l.meter.Context(); ctx != nil {
		return *ctx
	}
	return l.base
}

// carried returns a copy of ctx that one word can point to, or nil if it has nothing to carry.
func carried(ctx context.Context) *context.Context {
	if ctx == nil || ctx == context.Background() || ctx == context.TODO() {
		return nil
	}
	return new(ctx)
}

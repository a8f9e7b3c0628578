// Package agent finds the event loops of other programs, follows them and explains their stalls.
//
// The probes keep each loop's numbers in the kernel. The agent reads a few of them several times
// a second, and looks closer only at a busy stretch that is growing long.
//
// A process (process.go) has a follower for each of its loops (follower.go). At each tick a
// follower judges its loop (vitals.go), and starts to follow a spin (spin.go) or a long stretch
// (stretch.go). All that lies outside the agent is behind the interfaces in system.go.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/loopscope/loopscope/agent/internal/embedded"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

// Limits and defaults of [Options].
const (
	MinThreshold    = 2 * time.Millisecond
	DefaultMaxLoops = 2048
	MostLoops       = 65536
)

// closePatience is how long Close waits for the last reports.
const closePatience = 5 * time.Second

// Options configure an agent. With no targets, it watches every loop in the PID namespace.
type Options struct {
	Targets
	// Threshold is the length past which a busy stretch is a stall.
	Threshold time.Duration
	// MaxLoops is how many loops can be watched at once.
	MaxLoops int
	// Tracepoints uses the epoll tracepoints even where fentry would work.
	Tracepoints bool
	// PerfUprobes attaches uprobes through perf events even where uprobe_multi links would work.
	PerfUprobes bool
	// SteadySampling samples stacks every 10 ms all through a stall, with no budget, so that a short
	// block shows inside a long load. It is for tests, where the agent's own cost matters little.
	SteadySampling bool
	// Log takes what the operator should know of the agent itself. It must not block.
	Log *slog.Logger
}

// Agent is the [instrument.Source] of the loops that it watches.
type Agent struct {
	system
	options   Options
	mechanism probes.Mechanism
	feed      *episode.Feed
	exited    exitedLoops
	sampler   sampler.Service
	embedded  embedded.Watcher
	// procReaders limits the reads of /proc, and stackReaders the first looks at stacks, which load tables.
	procReaders, stackReaders readers
	rescan                    chan struct{}

	// stopping ends when the watching does. The tasks report what they know and then return.
	stopping context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup
	// listening is the one task that ends before the others are told to.
	listening sync.WaitGroup
	// mapped is held for reading by whoever reads a loop's slot without mu, and is taken first.
	mapped sync.RWMutex

	// mu guards the rest, and all that it leads to. Nothing that can block is done under it.
	mu sync.Mutex
	// closing is set as Close begins, and closed once the loops have been summed up.
	closing, closed bool
	processes       map[probes.Program]*process
	followers       map[probes.Key]*follower
	startUps        map[int]*startUp // by thread
	drops           drops
	// countingTransfers says that a window for telling spins from work is open, or has only just closed.
	countingTransfers bool
}

// Attach loads the probes. Subscribe before calling [Agent.Start], so as to miss nothing.
func Attach(options Options) (*Agent, error) {
	if options.Threshold < MinThreshold {
		return nil, fmt.Errorf("a threshold of %s is too short: give at least %s", options.Threshold, MinThreshold)
	}
	if options.MaxLoops < 1 || options.MaxLoops > MostLoops {
		return nil, fmt.Errorf("cannot watch %d loops: give a limit from 1 to %d", options.MaxLoops, MostLoops)
	}
	if err := options.resolve(); err != nil {
		return nil, err
	}

	attached, err := probes.Attach(probes.Options{
		Everything: options.everything(), Children: options.Children,
		Threshold: options.Threshold, MaxLoops: options.MaxLoops, Tracepoints: options.Tracepoints,
	})
	if err != nil {
		return nil, err
	}
	feed := &episode.Feed{}
	a := newAgent(options, liveSystem(attached, &options, feed), feed)
	a.mechanism = attached.Mechanism()
	return a, nil
}

func newAgent(options Options, system system, feed *episode.Feed) *Agent {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	a := &Agent{
		system: system, options: options, feed: feed, exited: exitedLoops{feed: feed},
		procReaders: make(readers, 16), stackReaders: make(readers, 4), rescan: make(chan struct{}, 1),
		processes: map[probes.Program]*process{}, followers: map[probes.Key]*follower{}, startUps: map[int]*startUp{},
	}
	a.embedded = embedded.Watcher{
		Threshold: options.Threshold, MaxLoops: options.MaxLoops, Started: time.Now(), Feed: feed, Retire: a.exited.retire, Log: options.Log,
		Spawn: func(task func()) (started bool) {
			a.locked(func() { started = a.spawn(task) })
			return started
		},
	}
	a.stopping, a.stop = context.WithCancel(context.Background())
	return a
}

// Start finds the loops that are already there, and follows them and all new ones until Close.
// Call it once. It does nothing if Close has come first.
func (a *Agent) Start() {
	a.locked(func() {
		if !a.closing {
			a.listening.Go(a.listen)
			a.spawn(a.keepTime)
			a.spawn(a.discover)
		}
	})
}

// Mechanism says how the probes are attached.
func (a *Agent) Mechanism() probes.Mechanism { return a.mechanism }

func (a *Agent) listen() {
	for {
		notice, err := a.kernel.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				a.options.Log.Error("no more news from the probes", "error", err)
			}
			return
		}
		a.locked(func() { a.receive(notice) })
	}
}

func (a *Agent) receive(notice probes.Notice) {
	if notice.Kind == probes.Opened {
		a.pollerOpened(notice.Poller)
		return
	}
	f := a.followers[notice.Key]
	if f == nil {
		if loop, held := a.kernel.Loop(notice.Key); held {
			f = a.follow(loop)
		}
	}
	switch {
	case f == nil:
	case notice.Kind == probes.LongStretch || notice.Kind == probes.LastStretch:
		f.stretchEnded(notice)
	case notice.Kind == probes.Gone:
		f.end()
	}
}

// locked runs do under the agent's lock, unless the agent has closed and its loops are unmapped.
func (a *Agent) locked(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		do()
	}
}

// spawn runs a task that Close waits for. It needs the agent's lock, and reports false, having
// done nothing, once the watching is over.
func (a *Agent) spawn(task func()) bool {
	if a.stopping.Err() != nil {
		return false
	}
	a.tasks.Go(task)
	return true
}

// Close reports what is still open, sums up every loop, ends all subscriptions and detaches.
// It waits only briefly for a process that cannot be read.
func (a *Agent) Close() error {
	a.locked(func() { a.closing = true })
	err := a.kernel.Drain()
	if err == nil {
		a.listening.Wait()
	}
	a.awaitReads()
	defer time.AfterFunc(readPatience, a.host.StopReading).Stop()
	a.locked(a.stop) // under the lock, so that no task starts after it
	finished := finishes(closePatience, a.tasks.Wait)
	a.locked(a.sweep)
	a.awaitReads()

	a.mapped.Lock()
	defer a.mapped.Unlock()
	a.locked(func() {
		a.countDrops()
		a.kernel.Stop()
		a.sumUp()
		a.closed = true
	})
	a.feed.Close()
	if !finished { // a task may yet read its slot, so the probes go only when this process does
		return err
	}
	return errors.Join(err, a.kernel.Close(), a.host.Close())
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

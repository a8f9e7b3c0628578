// Package agent finds the event loops of other programs, follows them and explains their stalls.
//
// The probes keep each loop's numbers in the kernel. The agent reads a few of them several times
// a second, and looks closer only at a busy stretch that is growing long.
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

	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

// Limits and defaults of [Options].
const (
	MinThreshold    = 2 * time.Millisecond
	DefaultMaxLoops = 2048
	MostLoops       = 65536
)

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
	// Log takes what the operator should know of the agent itself.
	Log *slog.Logger
}

// Agent is the [instrument.Source] of the loops that it watches.
type Agent struct {
	options  Options
	started  time.Time
	probes   *probes.Probes
	unwinder *unwind.Unwinder
	libuv    *libuv.Watcher
	feed     episode.Feed
	budget   samplingBudget
	// reading limits how many processes are read at once, and placing how many stacks.
	reading, placing chan struct{}
	rescan           chan struct{}

	// stopping ends when the watching does. The tasks report what they know and then return.
	stopping context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup
	listened chan struct{}

	// mu guards the rest, and all that it leads to. Nothing that can block is done under it.
	mu        sync.Mutex
	closed    bool
	processes map[probes.Program]*process
	followers map[probes.Key]*follower
	exited    []*instrument.Snapshot // oldest first
	drops     drops
	// windowOpen says that transfers are being counted, or have only just been.
	windowOpen bool
	embedded   int // how many embedded loops are followed
}

// Attach loads the probes. Subscribe before calling [Agent.Start], so as to miss nothing.
func Attach(options Options) (*Agent, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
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
	a := &Agent{
		options: options, started: time.Now(), probes: attached, unwinder: unwind.New(), budget: newSamplingBudget(),
		reading: make(chan struct{}, 16), placing: make(chan struct{}, 4), rescan: make(chan struct{}, 1),
		processes: map[probes.Program]*process{}, followers: map[probes.Key]*follower{},
	}
	a.libuv = libuv.New(libuv.Options{Probes: attached, Threshold: options.Threshold, Feed: &a.feed, PerfEvents: options.PerfUprobes})
	a.stopping, a.stop = context.WithCancel(context.Background())
	return a, nil
}

// Start finds the loops that are already there, and follows them and all new ones until Close.
func (a *Agent) Start() {
	a.locked(func() {
		if a.listened == nil { // else Close has come first
			a.listened = make(chan struct{})
			go a.listen()
			a.spawn(a.keepTime)
			a.spawn(a.discover)
		}
	})
}

// Mechanism says how the probes are attached.
func (a *Agent) Mechanism() probes.Mechanism { return a.probes.Mechanism() }

func (a *Agent) listen() {
	defer close(a.listened)
	for {
		notice, err := a.probes.Next()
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
	f := a.followers[notice.Key]
	if f == nil {
		if f = a.follow(a.probes.Loop(notice.Key)); f == nil {
			return
		}
	}
	switch notice.Kind {
	case probes.LongStretch, probes.LastStretch:
		f.stretchEnded(notice)
	case probes.Gone:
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

// Close reports what is still open, sums up every loop, ends all subscriptions and detaches.
func (a *Agent) Close() error {
	a.locked(func() {
		if a.listened == nil {
			a.listened = make(chan struct{})
			close(a.listened)
		}
	})
	err := a.probes.Drain()
	if err == nil {
		<-a.listened
	}
	a.awaitNames()
	a.locked(a.stop) // under the lock, so that no task starts after it
	// The last stalls get a moment to be named, and no more, whatever their programs' files hold.
	defer time.AfterFunc(namePatience, a.unwinder.CloseFiles).Stop()
	a.tasks.Wait()
	a.locked(func() {
		a.countDrops()
		a.libuv.Stop()
		a.sumUp()
		a.closed = true
	})
	a.feed.Close()
	return errors.Join(err, a.libuv.Close(a.probes.Close), a.unwinder.Close())
}

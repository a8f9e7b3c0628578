// Package libuv follows what is particular to libuv in watched processes: the time that each phase
// takes, active handles and requests, and the thread pool.
//
// The pool's queue is read from the process's memory, whenever a loop has run. Phases and jobs are
// timed by uprobes: all the time while they are few, and in windows when they are many.
package libuv

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// Options configure a watcher.
type Options struct {
	Probes    *probes.Probes
	Threshold time.Duration
	// Feed takes the reports of starved pools.
	Feed *episode.Feed
	// PerfEvents attaches uprobes through perf events even where uprobe_multi links would work.
	PerfEvents bool
}

// Watcher watches the libuv of any number of processes. Its methods and those of its loops must
// be called one at a time, but for [Loop.Fill]. None but Close blocks.
type Watcher struct {
	options Options
	// programs loads the uprobes on first use, and fills the probe slots.
	programs     func() (*uprobes.Programs, error)
	jobs, phases *probeSlots
	attachBudget attachBudget
	// These bound the reading of all pools together: looks between rounds, jobs read from queues,
	// and stacks of workers.
	closeLooks, walking, sampling *rate.Limiter

	stopping context.Context
	stop     context.CancelFunc
	probers  sync.WaitGroup

	processes map[probes.Program]*process
	// round is the processes as a list, or nil after a change.
	round []*process
	count atomic.Int64
	next  probes.Time
}

// New returns a watcher that has loaded nothing yet.
func New(options Options) *Watcher {
	w := &Watcher{
		options: options, processes: map[probes.Program]*process{},
		jobs: newProbeSlots(), phases: newProbeSlots(),
		closeLooks: rate.NewLimiter(100, 1000), walking: rate.NewLimiter(2000, 2*decode.MaxDepth), sampling: rate.NewLimiter(10, 400),
	}
	w.stopping, w.stop = context.WithCancel(context.Background())
	w.programs = sync.OnceValues(func() (*uprobes.Programs, error) {
		if err := w.stopping.Err(); err != nil {
			return nil, err
		}
		u, err := uprobes.Load(options.Probes, options.PerfEvents)
		if err == nil {
			w.jobs.add(u.Jobs)
			w.phases.add(u.Phases)
		}
		return u, err
	})
	return w
}

// Join takes up a loop, which need not be libuv's. The caller must not release it before
// [Loop.Leave] or [Watcher.Stop]. embedder is the process's runtime
// if that is built on libuv, and otherwise nil.
func (w *Watcher) Join(base *probes.Loop, id instrument.Identity, stacks *unwind.Process, embedder decode.Embedder) *Loop {
	if w.stopping.Err() != nil {
		return nil
	}
	p := w.processes[base.Program]
	first := p == nil
	if first {
		p = newProcess(w, base.Program, embedder)
		w.processes[base.Program], w.round = p, nil
	}
	l := &Loop{process: p, base: base, identity: id}
	p.locked(func() { p.loops = append(p.loops, l) })
	if first {
		go p.start(stacks)
		if embedder != nil { // it has libuv, so the uprobes can load while its symbols are read
			w.probers.Go(func() { _, _ = w.programs() })
		}
	}
	return l
}

// Above manyProcesses, those at rest are read less often: by idleIntervalEach for each process,
// up to maxIdleInterval.
const (
	manyProcesses    = 32
	idleIntervalEach = 40 * time.Millisecond
	maxIdleInterval  = 6 * time.Second
)

// idleInterval returns how old the numbers of a process at rest may grow.
func (w *Watcher) idleInterval() time.Duration {
	if n := w.count.Load(); n > manyProcesses {
		return min(time.Duration(n)*idleIntervalEach, maxIdleInterval)
	}
	return 0
}

// Tick starts a round of looks at the processes, if one is due. Call it at least twice within
// the threshold. A process that is still being read is left out.
func (w *Watcher) Tick(now probes.Time) {
	if len(w.processes) == 0 || now < w.next {
		return
	}
	w.next = now.Add(min(w.options.Threshold, instrument.DefaultThreshold) * 2 / 5)
	if w.round == nil {
		w.round = slices.Collect(maps.Values(w.processes))
		w.count.Store(int64(len(w.round)))
	}
	go visitAll(w.round, new(atomic.Int64), now)
}

// relayAfter is how long a round waits for a slow process before it goes on without it.
const relayAfter = 2 * time.Millisecond

// visitAll visits the processes that are due, from next on. If that takes long, another goroutine
// joins in, so a process that hangs holds up only the one that is reading it.
func visitAll(round []*process, next *atomic.Int64, now probes.Time) {
	relay := time.AfterFunc(relayAfter, func() { visitAll(round, next, now) })
	defer relay.Stop()
	for {
		i := int(next.Add(1)) - 1
		if i >= len(round) {
			return
		}
		p := round[i]
		if now < probes.Time(p.nextLook.Load()) && !p.unsettled.Load() {
			continue
		}
		busy := p.looking.Swap(true)
		if !busy {
			p.visit()
		}
	}
}

// Stop reports what is still open and starts to detach. The loops keep their last numbers.
func (w *Watcher) Stop() {
	for _, p := range w.processes {
		p.locked(func() { p.end(instrument.Ongoing) })
	}
	w.stop()
	clear(w.processes)
}

// detachPatience is how long Close waits for the kernel. What is left goes when the agent exits.
const detachPatience = 2 * time.Second

// Close waits for the uprobes to be detached, and unloads them. Stop must have been called.
// It calls closeProbes as soon as it can do without them, so that both wait for the kernel at once.
func (w *Watcher) Close(closeProbes func() error) error {
	programs, unloaded := w.programs()
	err := closeProbes()
	detached := make(chan struct{})
	go func() {
		w.probers.Wait()
		close(detached)
	}()
	select {
	case <-detached:
	case <-time.After(detachPatience):
		return err
	}
	if unloaded != nil {
		return err
	}
	return errors.Join(err, programs.Close())
}

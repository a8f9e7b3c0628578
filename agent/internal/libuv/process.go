package libuv

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// process is a watched process, from its first loop's joining until its last loop leaves.
// A look is one reading of its memory, for the state of its loops and its pool.
type process struct {
	watcher  *Watcher
	program  probes.Program
	embedder decode.Embedder
	alive    context.Context
	cancel   context.CancelFunc
	// loopActive and poolActive have a value once a libuv loop, or the pool, has done something.
	loopActive, poolActive chan struct{}

	// looking is held by whoever reads the process's memory, and guards the next block.
	// unsettled asks for a look in every round, and otherwise nextLook says when.
	looking, unsettled atomic.Bool
	nextLook           atomic.Int64
	stacks             *unwind.Process
	library            *decode.Library
	queues             [decode.Queues]queueTracker
	lastHits           uint64
	nextWalk           probes.Time

	// mu guards the rest, and the loops. Nothing that can block is done under it.
	mu       sync.Mutex
	ended    bool
	loops    []*Loop
	programs *uprobes.Programs
	phases   phaseTimer
	jobs     jobTimer
	pool     pool
}

func newProcess(w *Watcher, program probes.Program, embedder decode.Embedder) *process {
	p := &process{watcher: w, program: program, embedder: embedder, loopActive: make(chan struct{}, 1), poolActive: make(chan struct{}, 1)}
	p.phases.process, p.jobs.process, p.pool.process = p, p, p
	p.alive, p.cancel = context.WithCancel(w.stopping)
	p.looking.Store(true)
	return p
}

// locked runs do under the lock, unless the process has ended and its loops may be unmapped.
func (p *process) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		do()
	}
}

// sleep returns early if the process ends.
func (p *process) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-p.alive.Done():
	}
}

func (p *process) start(stacks *unwind.Process) {
	p.stacks = stacks
	p.findLibrary()
	p.unsettled.Store(p.library != nil)
	p.visit()
}

// findLibrary looks for the process's libuv, and starts to time its jobs if it has one.
func (p *process) findLibrary() {
	p.library = decode.Find(p.stacks, p.program.PID, p.embedder)
	if p.library == nil {
		return
	}
	p.locked(func() {
		p.pool.visible = p.library.QueueVisible()
		prober{p, &p.jobs, jobPolicy, p.watcher.jobs, p.poolActive, p.library.JobTarget}.start(p.library.PoolError)
	})
}

// visit looks at the process, and lets go of looking. A job that may be starving is followed
// more closely, apart from the round.
func (p *process) visit() {
	soon := p.look()
	if !soon {
		p.looking.Store(false)
		return
	}
	go func() {
		defer p.looking.Store(false)
		for soon && p.watcher.closeLooks.Allow() {
			time.Sleep(jitter(min(p.watcher.options.Threshold, instrument.DefaultThreshold) / (3 * sureLooks)))
			soon = p.look()
		}
	}()
}

// look reads what may have changed in the process's memory. It reports whether to look again soon.
func (p *process) look() (soon bool) {
	now := probes.Now()
	var ran, submitted bool
	var due []loopReading
	p.locked(func() {
		for _, l := range p.loops {
			loopRan := l.notePulse()
			ran = ran || loopRan
			if l.readingDue(now) {
				due = append(due, l.beginReading(now))
			}
		}
		// Only a loop's thread submits jobs, so a pool at rest stays so until a loop runs. Uprobes
		// know better still, and for nothing.
		next := now
		if window := p.jobs.window; window != nil {
			hits := window.Hits()
			submitted, p.lastHits = hits != p.lastHits, hits
		} else {
			submitted, next = ran, now.Add(jitter(p.watcher.idleInterval()/4))
		}
		p.nextLook.Store(int64(next))
	})
	for _, reading := range due {
		// A process may load libuv late, as Python does with uvloop. It then has a new poller.
		if p.library == nil {
			p.findLibrary()
		}
		if p.library != nil {
			reading.take(p.library)
		}
		p.locked(reading.keep)
	}
	if p.library == nil || p.alive.Err() != nil {
		return false
	}
	if ran {
		notify(p.loopActive)
	}
	if !submitted && !p.unsettled.Load() {
		return false
	}
	soon = p.lookAtPool(submitted)
	p.nameWork()
	return soon
}

// remove takes a loop out. Without loops, the process ends.
func (p *process) remove(l *Loop) {
	if len(p.loops) == 1 {
		p.end(instrument.Ended)
		delete(p.watcher.processes, p.program)
		p.watcher.round = nil
		return
	}
	now := probes.Now()
	p.jobs.departed += l.cpu(now)
	l.endWindow(now)
	l.fillGap(now)
	p.loops = slices.DeleteFunc(p.loops, func(other *Loop) bool { return other == l })
}

// end settles all accounts. A starved pool is reported a last time, in the given state.
func (p *process) end(state instrument.State) {
	now := probes.Now()
	p.pool.conclude(state)
	p.phases.end(now)
	p.jobs.end(now)
	p.jobs.fillGap(now)
	for _, l := range p.loops {
		l.fillGap(now)
	}
	p.ended = true
	p.cancel()
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

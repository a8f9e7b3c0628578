package agent

import (
	"sync"
	"time"

	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/probes"
)

// namePatience is how long a process's loops wait for its name. Reading it needs the process's
// memory, which the very fault that holds its loop may hold too.
const namePatience = 500 * time.Millisecond

// process is one run of a program that has, or has had, a loop.
type process struct {
	program probes.Program
	// who is nil until the process has been read. Its followers wait until then.
	who       *identity.Process
	treatment treatment
	named     chan struct{}
	followers map[int]*follower // by thread
	loopsSeen map[int]int       // by thread
	shared    map[uint64]*sharedPoller
	embedder  *embedder // nil unless it is a Go program

	// stacks opens the process for sampling, the first time that it is called.
	stacks func() (*unwind.Process, error)
	opened bool
}

func (a *Agent) processOf(loop *probes.Loop) *process {
	p := a.processes[loop.Program]
	if p == nil {
		p = &process{program: loop.Program, named: make(chan struct{}), followers: map[int]*follower{}}
		p.stacks = sync.OnceValues(func() (*unwind.Process, error) { return a.unwinder.Open(p.program.PID) })
		a.processes[loop.Program] = p
		go a.name(p, loop.Name)
	}
	return p
}

func (a *Agent) name(p *process, short string) {
	defer close(p.named)
	standIn := time.AfterFunc(namePatience, func() {
		a.locked(func() { a.introduce(p, identity.Unread(p.program.PID, p.program.Started, short), false) })
	})
	a.reading <- struct{}{}
	who := identity.Read(p.program.PID, p.program.Started, short)
	<-a.reading
	standIn.Stop()
	a.locked(func() { a.introduce(p, who, true) })
}

// introduce gives a process its name, and lets its loops in. A stand-in name is taken only
// where it is enough to go by.
func (a *Agent) introduce(p *process, who *identity.Process, final bool) {
	if !final && (p.who != nil || who.Runtime.Design == identity.Unknown || len(a.options.Include)+len(a.options.Exclude) > 0) {
		return
	}
	p.who, p.treatment = who, a.options.treat(who)
	a.searchEmbedded(p)
	for _, f := range p.followers {
		f.admit()
	}
}

// awaitNames gives processes that have only just been found the time to be named.
func (a *Agent) awaitNames() {
	var pending []chan struct{}
	a.locked(func() {
		for _, p := range a.processes {
			pending = append(pending, p.named)
		}
	})
	deadline := time.After(namePatience)
	for _, named := range pending {
		select {
		case <-named:
		case <-deadline:
			return
		}
	}
}

func (a *Agent) unfollowed() (processes []*process) {
	for _, p := range a.processes {
		if len(p.followers) == 0 && isClosed(p.named) {
			processes = append(processes, p)
		}
	}
	return processes
}

func departed(processes []*process) (gone []*process) {
	for _, p := range processes {
		if p.who != nil && !p.who.Running() {
			gone = append(gone, p)
		}
	}
	return gone
}

func (a *Agent) sweep(gone []*process) {
	for _, p := range gone {
		if len(p.followers) > 0 {
			continue
		}
		for _, poller := range p.pollers() {
			a.retire(poller.snapshot(probes.Now()))
		}
		p.close()
		delete(a.processes, p.program)
	}
}

func (p *process) close() {
	for _, poller := range p.shared {
		_ = poller.counts.Close() // fails only if the count is gone already
	}
	if p.opened {
		go func() {
			if target, err := p.stacks(); err == nil {
				_ = target.Close() // only read
			}
		}()
	}
}

// spawn runs a task that Close waits for. It must be called under the lock, and does nothing
// once the watching is over.
func (a *Agent) spawn(task func()) bool {
	if a.stopping.Err() != nil {
		return false
	}
	a.tasks.Go(task)
	return true
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

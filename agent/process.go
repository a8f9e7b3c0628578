package agent

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/loopscope/loopscope/agent/internal/embedded"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// process is one run of a program that has, or has had, a loop. It needs the agent's lock.
type process struct {
	program probes.Program
	host    hostProcess
	// who is nil until the process has been read. Its followers wait until then.
	who       *runtimes.Process
	treatment treatment
	// read is closed unless the process is being read.
	read chan struct{}

	followers map[int]*follower // by thread
	loopsSeen map[int]int       // by thread
	shared    map[uint64]*sharedPoller
	embedded  *embedded.Process
	// stacks is open while there are followers that raise events, since it keeps the process's files open.
	stacks sampler.Stacks
}

func (p *process) traits() *facts.Traits { return p.who.Runtime.Traits() }

func (a *Agent) processOf(loop kernelLoop) *process {
	if p := a.processes[loop.Program]; p != nil {
		return p
	}
	id := proc.Process{PID: loop.Program.PID, Started: loop.Program.Started}
	p := &process{
		program: loop.Program, host: a.host.Process(id),
		followers: map[int]*follower{}, loopsSeen: map[int]int{}, shared: map[uint64]*sharedPoller{},
	}
	a.processes[loop.Program] = p

	// If the process is slow to read, its short names stand in where they are enough to go by.
	standIn := time.AfterFunc(readPatience, func() {
		who := runtimes.Unread(id, loop.Name, p.host.ThreadNames()...)
		a.locked(func() {
			if p.who == nil && who.Runtime.Traits().Design != facts.Unknown && !a.options.filtered() {
				a.introduce(p, who)
			}
		})
	})
	a.read(p, func() {
		who := p.host.Identify(loop.Name)
		standIn.Stop()
		a.locked(func() { a.introduce(p, who) })
	})
	return p
}

// read does something that may block with a process, in the background.
func (a *Agent) read(p *process, do func()) {
	done := make(chan struct{})
	p.read = done
	go func() {
		defer close(done)
		a.procReaders.run(do)
	}()
}

// awaitReads gives the reads under way the time to end.
func (a *Agent) awaitReads() {
	var reads []chan struct{}
	a.locked(func() {
		for _, p := range a.processes {
			reads = append(reads, p.read)
		}
	})
	finishes(readPatience, func() {
		for _, done := range reads {
			<-done
		}
	})
}

// introduce gives a process its name, and lets its loops in.
func (a *Agent) introduce(p *process, who *runtimes.Process) {
	p.who, p.treatment = who, a.options.treat(&who.Identity, who.Runtime.Traits().Design)
	if id := who.Identity; p.traits().MayEmbed {
		id.Runtime = instrument.RuntimeEmbedded
		if a.options.treat(&id, facts.EventLoop) == reported {
			p.embedded = a.embedded.Watch(a.stopping, proc.Process{PID: p.program.PID, Started: p.program.Started}, id)
		}
	}
	for _, f := range p.followers {
		f.admit()
	}
}

// pollers returns the process's shared pollers, unless its embedded loops stand for them.
func (p *process) pollers() map[uint64]*sharedPoller {
	if p.embedded.HasLoops() {
		return nil
	}
	return p.shared
}

// sweep forgets the processes that have exited, in the background. The probes tell only of the
// exit of a thread that is followed.
func (a *Agent) sweep() {
	for _, p := range a.processes {
		if len(p.followers) > 0 || !isClosed(p.read) {
			continue
		}
		executable := p.who.Executable
		a.read(p, func() {
			if !p.host.Running(executable) {
				a.locked(func() { a.forget(p) })
			}
		})
	}
}

func (a *Agent) forget(p *process) {
	if len(p.followers) > 0 {
		return
	}
	for _, poller := range p.pollers() {
		a.exited.retire(poller.snapshot())
	}
	p.close()
	delete(a.processes, p.program)
}

func (p *process) close() {
	for _, poller := range p.shared {
		_ = poller.counts.Close() // fails only if the count is gone already
	}
	p.closeStacks()
}

func (p *process) closeStacks() {
	if p.stacks != nil {
		go p.stacks.Close() //nolint:errcheck // only read
		p.stacks = nil
	}
}

// boot tells this boot of the host from all others.
var boot = sync.OnceValue(func() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return string(id)
	}
	return instrument.NewID()
})

// loopID returns the id of a thread's next loop. An agent that is restarted gives a thread's
// first loop the same id again, so the loop keeps its history.
func (p *process) loopID(tid int) string {
	p.loopsSeen[tid]++
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, boot(), p.program, tid, p.loopsSeen[tid])))
}

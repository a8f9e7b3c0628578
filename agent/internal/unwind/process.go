package unwind

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Process is a process whose threads can be sampled. It follows the process through dlopen and exec.
type Process struct {
	unwinder  *Unwinder
	pid       int
	language  Language
	allowance *object.Allowance
	// warm says that the search for an interpreter, which loads the largest tables, is done.
	warm atomic.Bool

	mu     sync.Mutex
	space  *space
	closed bool
	// tidying runs tidy while the process has a file that it may unload.
	tidying *time.Timer
}

// tidyInterval is how long a file may stay open after its process has unmapped it.
const tidyInterval = 2 * time.Second

// untilTidying is the time until all processes are next tidied. One wake-up for all costs far less
// than one for each.
func untilTidying() time.Duration {
	return tidyInterval - time.Duration(time.Now().UnixNano())%tidyInterval
}

// Open prepares to sample a process, given its pid in this PID namespace. It reads nothing yet.
// The language holds unless the process has an interpreter.
func (u *Unwinder) Open(pid int, language Language) *Process {
	p := &Process{unwinder: u, pid: pid, language: language, allowance: object.NewAllowance(), space: &space{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tidying = time.AfterFunc(untilTidying(), p.tidy)
	return p
}

// tidy lets go of the files that the process no longer maps, since a healthy one is never sampled.
// It reads the list of mappings, which holds up the process's own changes to it, only if one has gone.
func (p *Process) tidy() {
	p.mu.Lock()
	unloadable := p.space.unloadable
	if len(unloadable) > 0 {
		p.tidying.Reset(untilTidying())
	}
	p.mu.Unlock()
	if slices.ContainsFunc(unloadable, (*Module).isStale) {
		p.current(true)
	}
}

// Warm loads what the first sample would need of the executable, the interpreter, and the
// libraries whose names have one of the prefixes.
func (p *Process) Warm(libraries ...string) {
	p.unwinder.kernel.Warm()
	s := p.current(false)
	s.interpreter()
	p.warm.Store(true)
	for _, m := range s.mapped {
		wanted := m.Main || slices.ContainsFunc(libraries, m.isNamed)
		if wanted && m.load() == nil {
			m.Warm()
		}
	}
}

// Modules opens the files that the process has mapped as code and that match, and lists those that
// can be read. match may look at Path and Main only.
func (p *Process) Modules(match func(*Module) bool) []*Module {
	var modules []*Module
	for _, m := range p.current(true).mapped {
		if match(m) && m.load() == nil {
			modules = append(modules, m)
		}
	}
	return modules
}

// ModuleAt returns the module whose code or data is at an address, or nil.
func (p *Process) ModuleAt(addr uint64) *Module {
	// A file's data may lie on either side of its code.
	var below, above *Module
	for _, r := range p.current(false).regions {
		if r.module != nil && r.start <= addr {
			below = r.module
		} else if r.module != nil && above == nil {
			above = r.module
		}
	}
	for _, m := range []*Module{below, above} {
		if m != nil && m.load() == nil && addr-m.Bias < m.End() {
			return m
		}
	}
	return nil
}

// Maps reports whether the process has mapped code from a file whose path matches.
func (p *Process) Maps(match func(path string) bool) bool {
	for _, m := range p.current(false).mapped {
		if match(m.Path) {
			return true
		}
	}
	return false
}

// Lookup finds a symbol in any module, the executable first.
func (p *Process) Lookup(name string) (*Module, object.Symbol, bool) {
	for _, m := range p.current(false).mapped {
		if m.load() == nil {
			if symbol, ok := m.Lookup(name); ok {
				return m, symbol, true
			}
		}
	}
	return nil, object.Symbol{}, false
}

// Close lets go of all the process's files. What has been read from them stays cached.
func (p *Process) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.space.mapped {
		m.release()
	}
	p.tidying.Stop()
	p.space, p.closed = &space{}, true
	return nil
}

// current returns the address space, read anew if what is known has aged. If the caller has seen
// an address that it lacks, it ages ten times as fast. Either way reading takes a small share of
// the time, however large the space is.
func (p *Process) current(lacking bool) *space {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.space
	life := max(100*time.Millisecond, 200*old.cost)
	if lacking {
		life /= 10
	}
	if p.closed || time.Since(old.read) < min(life, 5*time.Second) {
		return old
	}
	p.space = p.readSpace(old)
	if len(p.space.unloadable) > 0 && len(old.unloadable) == 0 {
		p.tidying.Reset(untilTidying())
	}
	return p.space
}

package unwind

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

const maxModules = 2048

var errManyModules = errors.New("the process maps code from over 2,048 files")

// Module is a file that a process has mapped as code.
type Module struct {
	// Path is the file's name as the process knows it. Main marks the executable.
	Path string
	Main bool
	// OpenPath leads to the mapped file from here, even if it is deleted. The vDSO has none.
	OpenPath string
	// Bias is what the process adds to the file's addresses.
	Bias uint64
	*object.File

	process     *Process
	mapping     target.Mapping
	loading     sync.Mutex
	settled     atomic.Bool // File and err will no longer change
	err         error
	interpreter func() *interpreter
}

// load opens the file on first use, and sets OpenPath, Bias and File. If the process's allowance is
// overdrawn, it leaves that to a later call.
func (m *Module) load() error {
	if m.settled.Load() { // every frame asks
		return m.err
	}
	m.loading.Lock()
	defer m.loading.Unlock()
	if m.settled.Load() {
		return m.err
	}
	p := m.process
	if err := p.allowance.Err(); err != nil {
		return err
	}
	defer m.settled.Store(true)
	var source object.Source
	source, m.err = m.open()
	if m.err != nil {
		return m.err
	}
	m.File, m.err = p.unwinder.files.Open(source, m.Path, p.allowance, func(name string) (object.Source, error) {
		return target.Open(p.pid, name)
	})
	if m.err == nil {
		addr, _ := m.CodeAddress(m.mapping.Offset)
		m.Bias = m.mapping.Start - addr
	}
	return m.err
}

func (m *Module) isNamed(prefix string) bool { return strings.HasPrefix(path.Base(m.Path), prefix) }

const vdso = "[vdso]"

func (m *Module) open() (source object.Source, err error) {
	if m.mapping.Inode != 0 {
		source, m.OpenPath, err = target.OpenMapped(m.process.pid, m.mapping)
		return source, err
	}
	image := make([]byte, min(m.mapping.End-m.mapping.Start, 1<<20))
	_, err = target.Memory(m.process.pid).ReadAt(image, int64(m.mapping.Start))
	return object.InMemory(image), err
}

// isStale reports whether the module's file is open, and may no longer be mapped.
func (m *Module) isStale() bool {
	isOpen := m.settled.Load() && m.err == nil
	return isOpen && target.HasChanged(m.process.pid, m.mapping)
}

// release closes the file, or sees to it that it is never opened.
func (m *Module) release() {
	m.loading.Lock()
	defer m.loading.Unlock()
	if !m.settled.Load() {
		m.err = os.ErrClosed
		m.settled.Store(true)
	} else if m.err == nil {
		_ = m.Close() // only read
	}
}

// space is a process's address space at one time. It does not change.
type space struct {
	// regions holds the code and the anonymous memory, which may become code, in order.
	regions []region
	// mapped holds the executable, then the other modules.
	mapped []*Module
	// unloadable holds those whose unloading is looked out for: all files but the executable, and the
	// system's libraries on the file system that it keeps busy anyway.
	unloadable []*Module
	// limit says why parts of the space are not known, if so.
	limit error
	read  time.Time
	cost  time.Duration
}

// region is a range of addresses. module is nil for anonymous memory, and offset is in its file.
type region struct {
	start, end, offset uint64
	executable         bool
	module             *Module
}

// find returns the region around an address, or nil.
func (s *space) find(addr uint64) *region {
	i := sort.Search(len(s.regions), func(i int) bool { return s.regions[i].end > addr })
	if i == len(s.regions) || addr < s.regions[i].start {
		return nil
	}
	return &s.regions[i]
}

// readSpace carries over the modules of old that are still mapped, and releases the rest. If the
// process has gone it returns old, so that a sample already taken can still be named.
func (p *Process) readSpace(old *space) *space {
	s := &space{read: time.Now()}
	mappings, err := target.Mappings(p.pid)
	if errors.Is(err, target.ErrManyMappings) {
		s.limit = err
	} else if err != nil || len(mappings) == 0 {
		return old
	}
	modules := map[target.FileID]*Module{}
	for _, m := range old.mapped {
		i := sort.Search(len(mappings), func(i int) bool { return mappings[i].Start >= m.mapping.Start })
		if i < len(mappings) && mappings[i].Start == m.mapping.Start && mappings[i].Inode == m.mapping.Inode {
			modules[m.mapping.FileID] = m
			s.mapped = append(s.mapped, m)
		} else {
			m.release()
		}
	}
	p.addModules(s, modules, mappings)
	for _, mapping := range mappings {
		r := region{start: mapping.Start, end: mapping.End, offset: mapping.Offset, executable: mapping.Executable}
		if isFileCode(mapping) {
			r.module = modules[mapping.FileID]
		}
		if r.module != nil || !isFile(mapping) {
			s.regions = append(s.regions, r)
		}
	}
	for _, m := range s.mapped {
		system := strings.HasPrefix(strings.TrimPrefix(m.Path, "/usr"), "/lib") && m.mapping.Device == s.mapped[0].mapping.Device
		if m.mapping.Inode != 0 && !m.Main && !system {
			s.unloadable = append(s.unloadable, m)
		}
	}
	s.cost = time.Since(s.read)
	return s
}

func isFile(m target.Mapping) bool     { return m.Inode != 0 || m.Path == vdso }
func isFileCode(m target.Mapping) bool { return m.Executable && isFile(m) }

// addModules adds a module to s and to known for each file with code that has none yet.
func (p *Process) addModules(s *space, known map[target.FileID]*Module, mappings []target.Mapping) {
	executable, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", p.pid)) // if it has gone, none is main
	fresh := slices.DeleteFunc(slices.Clone(mappings), func(m target.Mapping) bool { return !isFileCode(m) })
	// A JIT may map a part of its file a second time. A file's own mapping is its largest.
	slices.SortStableFunc(fresh, func(a, b target.Mapping) int { return int(b.End-b.Start) - int(a.End-a.Start) })
	for _, mapping := range fresh {
		if known[mapping.FileID] != nil {
			continue
		}
		if len(known) >= maxModules {
			s.limit = errManyModules
			return
		}
		m := &Module{Path: mapping.Path, process: p, mapping: mapping}
		m.Main = executable == m.Path || executable == m.Path+" (deleted)"
		m.interpreter = sync.OnceValue(m.findInterpreter)
		known[mapping.FileID] = m
		if m.Main {
			s.mapped = slices.Insert(s.mapped, 0, m)
		} else {
			s.mapped = append(s.mapped, m)
		}
	}
}

package decode

import (
	"io"
	"path"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// Library is the libuv that one process runs. Its methods read the process, and so may block.
type Library struct {
	*Build
	pid     int
	process *unwind.Process
	module  *unwind.Module
	memory  io.ReaderAt
	// embedder is nil unless a known runtime embeds the library. work is then its layout.
	embedder Embedder
	work     uprobes.WorkLayout
}

// Embedder is a runtime that is built on libuv, and runs work of its own in the thread pool.
type Embedder interface {
	// IsRuntimeLibrary reports whether a shared library is the runtime's, and so may hold libuv.
	IsRuntimeLibrary(file string) bool
	// WorkLayout says how to tell the runtime's kinds of work apart, if the module is the runtime's.
	WorkLayout(module *unwind.Module) (uprobes.WorkLayout, bool)
	// NameWork names the work that a function or a vtable belongs to, by its file and its mangled
	// symbol. Known code may have the name "", if it says nothing of the work.
	NameWork(file, symbol string) (name string, known bool)
}

// Find returns a process's libuv, or nil if it has none. The embedder may be nil.
func Find(process *unwind.Process, pid int, embedder Embedder) *Library {
	l := &Library{pid: pid, process: process, memory: target.Memory(pid), embedder: embedder}
	for _, m := range process.Modules(l.mayBeIn) {
		if _, ok := m.Lookup("uv_run"); ok && l.module == nil {
			l.module = m
		}
		if embedder == nil {
			continue
		}
		if layout, ok := embedder.WorkLayout(m); ok {
			l.work = layout
		}
	}
	if l.module == nil {
		return nil
	}
	l.Build = buildOf(l.module.File)
	return l
}

// mayBeIn spares Find the reading of every module. uvloop and its like link libuv into one in a
// folder of their name.
func (l *Library) mayBeIn(m *unwind.Module) bool {
	if m.Main || strings.HasPrefix(path.Base(m.Path), "libuv") || strings.Contains(m.Path, "loop/") {
		return true
	}
	return l.embedder != nil && l.embedder.IsRuntimeLibrary(m.Path)
}

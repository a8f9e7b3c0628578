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
	// node is where Node's own code and data are, and napiVtable the vtable of an addon's work.
	node, napiVtable uprobes.Range
}

func mayHoldLibuv(m *unwind.Module) bool {
	name := path.Base(m.Path)
	return m.Main || strings.HasPrefix(name, "libuv") || strings.HasPrefix(name, "libnode") || strings.Contains(m.Path, "loop/")
}

// Find returns a process's libuv, or nil if it has none.
func Find(process *unwind.Process, pid int) *Library {
	l := &Library{pid: pid, process: process, memory: target.Memory(pid)}
	for _, m := range process.Modules(mayHoldLibuv) {
		if _, ok := m.Lookup("uv_run"); ok && l.module == nil {
			l.module = m
		}
		if vtable, ok := m.Lookup("_ZTVN12_GLOBAL__N_16uvimpl4WorkE"); ok {
			l.node, l.napiVtable = uprobes.Range{Start: m.Bias, Size: m.End()}, uprobes.Range{Start: m.Bias + vtable.Address, Size: vtable.Size}
		}
	}
	if l.module == nil {
		return nil
	}
	l.Build = buildOf(l.module.File)
	return l
}

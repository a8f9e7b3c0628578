package decode

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// Library is the libuv that one process runs. Its methods read the process, and so may block.
type Library struct {
	*Build
	pid     int
	process *unwind.Process
	module  *unwind.Module
	memory  io.ReaderAt
	// node is where Node's own code and data are, and napiVtable the vtable of an addon's work.
	node, napiVtable extent
}

type extent struct{ start, size uint64 }

// Find returns a process's libuv, or nil if it has none.
func Find(process *unwind.Process, pid int) *Library {
	l := &Library{pid: pid, process: process, memory: target.Memory(pid)}
	for _, m := range process.Modules() {
		name := path.Base(m.Path)
		if !m.Main && !strings.HasPrefix(name, "libuv") && !strings.HasPrefix(name, "libnode") && !strings.Contains(m.Path, "loop/") {
			continue
		}
		if _, ok := m.Lookup("uv_run"); ok && l.module == nil {
			l.module = m
		}
		if vtable, ok := m.Lookup("_ZTVN12_GLOBAL__N_16uvimpl4WorkE"); ok {
			l.node, l.napiVtable = extent{m.Bias, m.End()}, extent{m.Bias + vtable.Address, vtable.Size}
		}
	}
	if l.module == nil {
		return nil
	}
	l.Build = buildOf(l.module.File)
	return l
}

// reopen opens the library's file, and checks that it has the analyzed code at every site. Its
// name could lead to another file by now, in which a breakpoint might split an instruction.
func (l *Library) reopen(sites []site) (*os.File, error) {
	file, err := os.OpenFile(l.module.OpenPath, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var analyzed, found [32]byte
	for _, s := range sites {
		offset, _ := l.module.Offset(s.address)
		_, err := file.ReadAt(found[:], int64(offset))
		if err != nil || l.module.Read(s.address, analyzed[:]) != nil || !bytes.Equal(analyzed[:], found[:]) {
			return nil, errors.Join(errors.New("libuv's file has been replaced"), file.Close())
		}
	}
	return file, nil
}

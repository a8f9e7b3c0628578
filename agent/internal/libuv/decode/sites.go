package decode

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// PhaseTarget says where to probe for phases. It needs a nil [Build.RunError].
func (l *Library) PhaseTarget() (*uprobes.Target, error) {
	sites := map[uint64]uprobes.Site{}
	for _, m := range l.run.marks {
		sites[m.address] = uprobes.Site{Phase: m.phase, After: m.after, TakesLoop: m.takesLoop}
	}
	for _, exit := range l.run.exits {
		sites[exit] = uprobes.Site{}
	}
	return l.target(sites)
}

// JobTarget says where to probe for jobs. It needs a nil [Build.PoolError].
func (l *Library) JobTarget() (*uprobes.Target, error) {
	p := l.pool
	sites := map[uint64]uprobes.Site{}
	for step, address := range [...]uint64{
		uprobes.Submit: p.submit, uprobes.QueueWork: p.queueWork, uprobes.Cancel: p.cancel, uprobes.Begin: p.begin, uprobes.Finish: p.finish,
	} {
		if address != 0 {
			sites[address] = uprobes.Site{Step: uprobes.Step(step), LinkRegister: p.linkRegister}
		}
	}
	target, err := l.target(sites)
	if err != nil {
		return nil, err
	}
	target.Pool.Work = l.work
	if v := p.variables; v != nil {
		target.Pool.Queue, target.Pool.Threads = l.module.Bias+v.queue, l.module.Bias+v.threads
	}
	return target, nil
}

// target opens the library's file, and checks that it has the analyzed code at the address of every
// site. Its name could lead to another file by now, in which a breakpoint might split an instruction.
func (l *Library) target(sites map[uint64]uprobes.Site) (*uprobes.Target, error) {
	file, err := os.OpenFile(l.module.OpenPath, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	target := &uprobes.Target{PID: l.pid, File: file}
	var analyzed, found [32]byte
	for address, site := range sites {
		site.Offset, _ = l.module.Offset(address)
		_, err := file.ReadAt(found[:], int64(site.Offset))
		err = errors.Join(err, l.module.Read(address, analyzed[:]))
		if err != nil || !bytes.Equal(analyzed[:], found[:]) {
			return nil, errors.Join(errors.New("libuv's file has been replaced"), file.Close())
		}
		site.Stepped = code.Stepped(runtime.GOARCH, analyzed[:])
		target.Sites = append(target.Sites, site)
	}
	// Uprobes are removed in this order, and a debugger most wants the entries to functions.
	slices.SortFunc(target.Sites, func(a, b uprobes.Site) int { return cmp.Compare(a.Step, b.Step) })
	return target, nil
}

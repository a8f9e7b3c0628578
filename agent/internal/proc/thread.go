package proc

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// fs is /proc, which the probes have checked to be there.
var fs, _ = procfs.NewDefaultFS()

// Flags of a task, from the kernel's sched.h.
const exitingFlag, forkedFlag = 0x4, 0x40

func (p Process) stat(tid int) (procfs.ProcStat, error) {
	thread, err := fs.Thread(p.PID, tid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return thread.Stat()
}

// Exiting reports whether a thread is gone or on its way out. Freeing a large heap can take long.
func (p Process) Exiting(tid int) bool {
	stat, err := p.stat(tid)
	return os.IsNotExist(err) || err == nil && stat.Flags&exitingFlag != 0
}

// Forked reports whether the process still runs the program of the one that it was forked from.
func (p Process) Forked() bool {
	stat, err := p.stat(p.PID)
	return err == nil && stat.Flags&forkedFlag != 0
}

// Threads returns the ids of the process's threads, the main one first.
func (p Process) Threads() []int { return slices.Collect(numbered(p.Path("task"))) }

// Pollers returns the process's epoll descriptors.
func (p Process) Pollers() (fds []int) {
	for fd := range numbered(p.Path("fd")) {
		if p.Descriptor(fd) == Poller {
			fds = append(fds, fd)
		}
	}
	return fds
}

// How /proc shows an epoll descriptor and an eventfd.
const (
	Poller  = "anon_inode:[eventpoll]"
	EventFD = "anon_inode:[eventfd]"
)

// Descriptor returns how /proc shows a descriptor, or nothing if it is closed or may not be read.
func (p Process) Descriptor(fd int) string {
	link, _ := os.Readlink(p.Path("fd/" + strconv.Itoa(fd)))
	return link
}

// DescriptorInfo returns what the kernel tells of a descriptor. For a poller, that lists what it watches.
func (p Process) DescriptorInfo(fd int) string { return p.Read("fdinfo/" + strconv.Itoa(fd)) }

// PollerInUse reports whether a poller watches any descriptor.
func (p Process) PollerInUse(fd int) bool { return strings.Contains(p.DescriptorInfo(fd), "\ntfd:") }

// PollerClosed reports whether a thread's descriptor is known to be no poller any more.
func (p Process) PollerClosed(tid, fd int) bool {
	link, err := os.Readlink(p.Path(fmt.Sprintf("task/%d/fd/%d", tid, fd)))
	return os.IsNotExist(err) || err == nil && link != Poller
}

// numbered yields the numbers that name a folder's entries, reading few at a time.
func numbered(folder string) iter.Seq[int] {
	return func(yield func(int) bool) {
		dir, err := os.Open(folder)
		if err != nil {
			return
		}
		defer dir.Close() //nolint:errcheck // only read
		for err == nil {
			var names []string
			names, err = dir.Readdirnames(1024)
			for _, name := range names {
				if number, err := strconv.Atoi(name); err == nil && !yield(number) {
					return
				}
			}
		}
	}
}

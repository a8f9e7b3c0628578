package identity

import (
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// proc is /proc, which the probes have checked to be there.
var proc, _ = procfs.NewDefaultFS()

func threadStat(pid, tid int) (procfs.ProcStat, error) {
	thread, err := proc.Thread(pid, tid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return thread.Stat()
}

// Exiting reports whether a thread is gone or on its way out. Freeing a large heap can take long.
func Exiting(pid, tid int) bool {
	const exitingFlag = 0x4
	stat, err := threadStat(pid, tid)
	return os.IsNotExist(err) || err == nil && stat.Flags&exitingFlag != 0
}

// Forked reports whether a process still runs the program of the one that it was forked from.
func Forked(pid int) bool {
	const forkedFlag = 0x40
	stat, err := threadStat(pid, pid)
	return err == nil && stat.Flags&forkedFlag != 0
}

// Threads returns the ids of a process's threads, the main one first.
func Threads(pid int) []int { return numbered(procPath(pid, "task"), 1024) }

// Pollers returns a process's epoll descriptors, from among its first thousands.
func Pollers(pid int) (fds []int) {
	for _, fd := range numbered(procPath(pid, "fd"), 4096) {
		if is, _ := isPoller(pid, pid, fd); is {
			fds = append(fds, fd)
		}
	}
	return fds
}

// PollerClosed reports whether a descriptor is known to be no poller any more.
func PollerClosed(pid, tid, fd int) bool {
	is, err := isPoller(pid, tid, fd)
	return os.IsNotExist(err) || err == nil && !is
}

func isPoller(pid, tid, fd int) (bool, error) {
	link, err := os.Readlink(procPath(pid, "task/"+strconv.Itoa(tid)+"/fd/"+strconv.Itoa(fd)))
	return link == "anon_inode:[eventpoll]", err
}

// PollerInUse reports whether a poller watches any descriptor.
func PollerInUse(pid, fd int) bool {
	return strings.Contains(readProc(pid, "fdinfo/"+strconv.Itoa(fd)), "\ntfd:")
}

// Name returns the kernel's short name of a process.
func Name(pid int) string { return strings.TrimSuffix(readProc(pid, "comm"), "\n") }

func numbered(folder string, most int) (numbers []int) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close() //nolint:errcheck // only read
	names, _ := dir.Readdirnames(most)
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

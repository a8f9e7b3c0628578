package record

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procName is how /proc shows a region's file.
const procName = "/memfd:" + FileName + " (deleted)"

// Mapped returns the inode numbers of the regions that a process has. It reads one small file,
// however many descriptors that has open, but can block while the process's memory does.
func Mapped(pid int) (map[uint64]bool, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	inodes := map[uint64]bool{}
	for line := range strings.Lines(string(text)) {
		if strings.HasSuffix(line, " "+procName+"\n") {
			inode, _ := strconv.ParseUint(strings.Fields(line)[4], 10, 64) // the kernel wrote it
			inodes[inode] = true
		}
	}
	return inodes, err
}

// Find maps those of a process's regions whose inode numbers are wanted, and returns them by
// those. The error says why some are missing.
func Find(pid int, wanted map[uint64]bool) (map[uint64]*View, error) {
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	list, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer list.Close() //nolint:errcheck // only read
	views, shift := map[uint64]*View{}, clockOffset(strconv.Itoa(pid))-clockOffset("self")
	var failure error
	for len(views) < len(wanted) {
		names, err := list.Readdirnames(64)
		if err != nil {
			break
		}
		for _, name := range names {
			if link, _ := os.Readlink(folder + name); link != procName {
				continue
			}
			inode, view, err := open(folder+name, shift, func(inode uint64) bool { return wanted[inode] && views[inode] == nil })
			if err != nil {
				failure = err
			} else if view != nil {
				views[inode] = view
			}
		}
	}
	return views, failure
}

// clockOffset returns how far a process's time namespace shifts CLOCK_MONOTONIC.
func clockOffset(process string) time.Duration {
	text, _ := os.ReadFile("/proc/" + process + "/timens_offsets") // absent without time namespaces
	var seconds, nanoseconds time.Duration
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanoseconds)
	return seconds*time.Second + nanoseconds
}

// open maps the region behind a link in /proc, if it is wanted. The process can put any file there,
// so it is opened for reading only once it is known to be plain memory, and mapped only if it
// cannot shrink: a read past the end of a mapped file would end the reader.
func open(link string, shift time.Duration, wanted func(inode uint64) bool) (uint64, *View, error) {
	path, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("open %s: %w", link, err)
	}
	defer unix.Close(path) //nolint:errcheck // never opened
	var system unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(path, &system) != nil || system.Type != unix.TMPFS_MAGIC || unix.Fstat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return 0, nil, fmt.Errorf("%s is not plain memory", link)
	}
	if !wanted(stat.Ino) {
		return 0, nil, nil
	}

	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("open %s: %w", link, err)
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return 0, nil, fmt.Errorf("%s is not sealed", link)
	}
	if unix.Fstat(fd, &stat) != nil || stat.Size != int64(size) {
		return 0, nil, ErrNotReady
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, nil, fmt.Errorf("map %s: %w", link, err)
	}
	view, err := newView(memory, shift)
	if err != nil {
		return 0, nil, errors.Join(err, unix.Munmap(memory))
	}
	return stat.Ino, view, nil
}

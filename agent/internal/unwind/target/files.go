package target

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unique"

	"golang.org/x/sys/unix"
)

// Mapping is a range of a process's address space.
type Mapping struct {
	Start, End, Offset uint64
	Executable         bool
	// Device is the file system's number, as the kernel writes it.
	Device string
	FileID
}

// FileID tells one mapped file of a process from another.
type FileID struct {
	// Inode is zero for memory that no file backs.
	Inode uint64
	// Path is the file's name in the process's mount namespace, or a name such as "[vdso]".
	Path string
}

const (
	maxMappings = 1 << 18
	maxListing  = 32 << 20
)

// ErrManyMappings comes with the first part of a list of mappings that is too long to read.
var ErrManyMappings = errors.New("the process's list of mappings is over 262,144 lines or 32 MiB, or has a line over 64 KiB")

// Mappings lists a process's address space in order.
func Mappings(pid int) ([]Mapping, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	return parseMappings(file)
}

// continues reports whether two mappings are one stretch of anonymous memory.
func (m Mapping) continues(before Mapping) bool {
	return m.Path == "" && before.Path == "" && m.Start == before.End && m.Executable == before.Executable
}

// parseMappings joins neighbouring anonymous ranges, of which a JavaScript heap has thousands.
func parseMappings(r io.Reader) ([]Mapping, error) {
	var all []Mapping
	lines := bufio.NewScanner(r)
	for n, size := 0, 0; lines.Scan(); n++ {
		size += len(lines.Bytes())
		if n == maxMappings || size > maxListing {
			return all, ErrManyMappings
		}
		fields := strings.SplitN(lines.Text(), " ", 6)
		if len(fields) < 5 {
			continue
		}
		start, end, _ := strings.Cut(fields[0], "-")
		m := Mapping{Executable: strings.Contains(fields[1], "x"), Device: unique.Make(fields[3]).Value()}
		m.Start, _ = strconv.ParseUint(start, 16, 64)
		m.End, _ = strconv.ParseUint(end, 16, 64)
		m.Offset, _ = strconv.ParseUint(fields[2], 16, 64)
		m.Inode, _ = strconv.ParseUint(fields[4], 10, 64)
		if len(fields) == 6 {
			m.Path = strings.TrimSuffix(strings.TrimLeft(fields[5], " "), " (deleted)")
		}
		if last := len(all) - 1; last >= 0 && m.continues(all[last]) {
			all[last].End = m.End
			continue
		}
		all = append(all, m)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return all, ErrManyMappings
	}
	return all, lines.Err()
}

func (m Mapping) link(pid int) string {
	return fmt.Sprintf("/proc/%d/map_files/%x-%x", pid, m.Start, m.End)
}

// HasChanged reports whether a file's mapping has gone or has another extent or path. It is cheap,
// however many mappings the process has.
func HasChanged(pid int, m Mapping) bool {
	name, err := os.Readlink(m.link(pid))
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	return strings.TrimSuffix(name, " (deleted)") != m.Path
}

// OpenMapped opens the very file that is mapped, even if it has been deleted or replaced.
// It also returns the name under /proc that leads to it.
func OpenMapped(pid int, m Mapping) (*os.File, string, error) {
	// The first needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE, and is right by construction.
	name := m.link(pid)
	file, err := openRegular(unix.AT_FDCWD, name, 0, func(*unix.Stat_t) bool { return true })
	if err == nil {
		return file, name, nil
	}
	for _, name := range []string{fmt.Sprintf("/proc/%d/root%s", pid, m.Path), fmt.Sprintf("/proc/%d/exe", pid)} {
		if file, err := openRegular(unix.AT_FDCWD, name, 0, func(s *unix.Stat_t) bool { return s.Ino == m.Inode }); err == nil {
			return file, name, nil
		}
	}
	return nil, "", err
}

// Open opens a regular file by a name that the process gave. Neither the name nor a link can
// lead out of the process's root, and the file must be one that its mode lets the process read.
func Open(pid int, name string) (*os.File, error) {
	info, err := os.Stat(fmt.Sprintf("/proc/%d", pid))
	if err != nil {
		return nil, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	root, err := unix.Open(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root) //nolint:errcheck // only read
	return openRegular(root, name, unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_MAGICLINKS, func(s *unix.Stat_t) bool {
		byGroup := s.Gid == owner.Gid && s.Mode&unix.S_IRGRP != 0
		return owner.Uid == 0 || s.Uid == owner.Uid || byGroup || s.Mode&unix.S_IROTH != 0
	})
}

var errRefused = errors.New("not a regular file that the process may read")

// openRegular looks before it opens, since opening a device or a FIFO has effects.
func openRegular(dir int, name string, resolve uint64, accept func(*unix.Stat_t) bool) (*os.File, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || !accept(&stat) {
		return nil, &os.PathError{Op: "open", Path: name, Err: errRefused}
	}
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

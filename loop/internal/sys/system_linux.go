package sys

import (
	"strconv"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TCGETS, unix.TCSETS

// Reopen opens a terminal or a pipe again, so that its flags are no longer shared with others.
// It returns -1 if it cannot.
func Reopen(fd int) int {
	if _, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN); err == nil {
		return -1 // opening a master again would make a new terminal
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return -1
	}
	var stat unix.Stat_t
	var system unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || unix.Fstatfs(fd, &system) != nil ||
		stat.Mode&unix.S_IFMT == unix.S_IFIFO && system.Type != unix.PIPEFS_MAGIC && flags&unix.O_ACCMODE == unix.O_RDONLY {
		return -1 // a new reader of a named pipe would not be told that its writers have already left
	}
	own, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), flags&unix.O_ACCMODE|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	return own
}

// ReusePort lets several sockets bind one address, and has the kernel spread the load over them.
func ReusePort(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

package identity

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	watchedDescriptor = regexp.MustCompile(`(?m)^tfd:\s+(\d+)`)
	openFlags         = regexp.MustCompile(`(?m)^flags:\s+([0-7]+)`)
)

// Framed reports whether the loop on one of the process's pollers shows a known frame while it
// runs. A Python program can have asyncio loaded and yet poll by itself. Such a poller lacks the
// wake-up that theirs watch: a non-blocking socket pair in asyncio, and an eventfd in uvloop.
// A poller of -1 stands for any.
func (p *Process) Framed(poller int) bool {
	if p.Runtime != Asyncio {
		return p.Runtime.Framed
	}
	pid := p.Identity.PID
	if poller < 0 {
		all := Pollers(pid)
		return len(all) == 0 || slices.ContainsFunc(all, p.Framed)
	}
	info := readProc(pid, "fdinfo/"+strconv.Itoa(poller))
	if is, _ := isPoller(pid, pid, poller); !is || len(info) >= maxProcFile {
		return true
	}
	// The pair is made just after the poller, and its sockets are numbered in a row.
	const near = 16
	for _, match := range watchedDescriptor.FindAllStringSubmatch(info, -1) {
		fd, _ := strconv.Atoi(match[1])
		if fd > poller+near {
			continue
		}
		link, inode := socketInode(pid, fd)
		if link == "anon_inode:[eventfd]" {
			return true
		}
		for other := fd + 1; inode != 0 && other <= fd+near; other++ {
			if _, peer := socketInode(pid, other); peer == inode+1 && nonBlocking(pid, other) {
				return true
			}
		}
	}
	return false
}

func socketInode(pid, fd int) (link string, inode uint64) {
	link, _ = os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
	if strings.HasPrefix(link, "socket:") {
		_, _ = fmt.Sscanf(link, "socket:[%d]", &inode) // zero if it is not one
	}
	return link, inode
}

func nonBlocking(pid, fd int) bool {
	match := openFlags.FindStringSubmatch(readProc(pid, "fdinfo/"+strconv.Itoa(fd)))
	if match == nil {
		return false
	}
	flags, _ := strconv.ParseUint(match[1], 8, 32)
	return flags&unix.O_NONBLOCK != 0
}

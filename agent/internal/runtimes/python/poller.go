package python

import (
	"fmt"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/proc"
)

var openFlags = regexp.MustCompile(`(?m)^flags:\s+([0-7]+)`)

// PollsByHand is true of a poller that lacks the wake-up which the known loops watch: a
// non-blocking socket pair in asyncio, and an eventfd in uvloop.
func (*runtime) PollsByHand(p proc.Process, poller int) bool {
	watched, known := p.Watched(poller)
	if !known {
		return false
	}
	// The pair is made just after the poller, and its sockets are numbered in a row.
	const near = 16
	for _, fd := range watched {
		if fd > poller+near {
			continue
		}
		if p.Descriptor(fd) == proc.EventFD {
			return false
		}
		inode := socketInode(p, fd)
		for other := fd + 1; inode != 0 && other <= fd+near; other++ {
			if socketInode(p, other) == inode+1 && nonBlocking(p, other) {
				return false
			}
		}
	}
	return true
}

// socketInode returns zero for a descriptor that is no socket.
func socketInode(p proc.Process, fd int) (inode uint64) {
	_, _ = fmt.Sscanf(p.Descriptor(fd), "socket:[%d]", &inode)
	return inode
}

func nonBlocking(p proc.Process, fd int) bool {
	match := openFlags.FindStringSubmatch(p.DescriptorInfo(fd))
	if match == nil {
		return false
	}
	flags, _ := strconv.ParseUint(match[1], 8, 32)
	return flags&unix.O_NONBLOCK != 0
}

package proc

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var watchedDescriptor = regexp.MustCompile(`(?m)^tfd:\s+(\d+)`)

// Watched returns the descriptors that a poller watches, in order. It reports false if they cannot all be read.
func (p Process) Watched(poller int) (fds []int, known bool) {
	info := p.DescriptorInfo(poller)
	if p.Descriptor(poller) != Poller || len(info) >= MaxFile {
		return nil, false
	}
	for _, match := range watchedDescriptor.FindAllStringSubmatch(info, -1) {
		fd, _ := strconv.Atoi(match[1])
		fds = append(fds, fd)
	}
	slices.Sort(fds)
	return fds, true
}

// Readiness is what a poll would return at once for.
type Readiness int

// The kinds of readiness.
const (
	// NotReady is also the answer where the kernel does not let the poller be asked.
	NotReady Readiness = iota
	// WakeUp is an eventfd's, by which threads wake a loop. Other descriptors may be ready too.
	WakeUp
	// ReadyForIO is that of any other descriptor.
	ReadyForIO
)

var setCounter = regexp.MustCompile(`(?m)^eventfd-count:\s+0*[1-9a-f]`)

// Readiness asks a poller whether it has events. It polls a copy of the poller's descriptor, if
// that can take none of them.
func (p Process) Readiness(poller int) Readiness {
	watched, known := p.Watched(poller)
	if !known || len(watched) > mostWatched || slices.ContainsFunc(watched, p.dependsOnPoller) || !p.isReadable(poller) {
		return NotReady
	}
	// A loop opens its eventfd before its program's descriptors.
	const early = 16
	for _, fd := range watched[:min(len(watched), early)] {
		if setCounter.MatchString(p.DescriptorInfo(fd)) {
			return WakeUp
		}
	}
	return ReadyForIO
}

// mostWatched bounds the descriptors that are looked at before a poller is asked.
const mostWatched = 4096

// plainDescriptor matches the kinds of descriptor that are ready or not, whoever asks.
var plainDescriptor = regexp.MustCompile(`^(socket:|pipe:|anon_inode:(\[(eventfd|timerfd|io_uring)\]|inotify)$)`)

// dependsOnPoller reports whether a descriptor may be ready only for its own process, as a signalfd
// is. A poll by another would then make the kernel forget its event.
func (p Process) dependsOnPoller(fd int) bool { return !plainDescriptor.MatchString(p.Descriptor(fd)) }

func (p Process) isReadable(fd int) bool {
	process, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return false
	}
	defer unix.Close(process) //nolint:errcheck // only read
	own, err := unix.PidfdGetfd(process, fd, 0)
	if err != nil {
		return false
	}
	defer unix.Close(own) //nolint:errcheck // only read
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(own), Events: unix.POLLIN}}, 0)
	return ready > 0
}

// FutexHasTimeout reports whether a thread that sleeps on a futex has given it a timeout.
func (p Process) FutexHasTimeout(tid int) bool {
	const timeout = 4 // the syscall's number comes before its arguments
	fields := strings.Fields(p.Read(fmt.Sprintf("task/%d/syscall", tid)))
	return len(fields) > timeout && fields[0] == strconv.Itoa(unix.SYS_FUTEX) && fields[timeout] != "0x0"
}

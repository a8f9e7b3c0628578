package proc

import (
	"regexp"
	"slices"
	"strconv"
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

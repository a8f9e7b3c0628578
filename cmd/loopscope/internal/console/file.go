// Package console writes to the standard output and error, which may be slow, stuck, or shared
// with another program.
package console

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// File is a stream whose writes wait for room, also if another process has made it non-blocking,
// as Node.js does. It leaves the descriptor's flags alone, since that process depends on them.
type File struct {
	*os.File
	mu sync.Mutex
}

// Write returns once all of data is written or the stream has failed. Concurrent writes do not mix.
func (f *File) Write(data []byte) (written int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		n, err := f.File.Write(data[written:])
		written += n
		if !errors.Is(err, unix.EAGAIN) {
			return written, err
		}
		// The next write tells why a poll failed.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}}, -1)
	}
}

// Open returns a queue for each of two streams. If they are one file, as after 2>&1, they share
// a queue, so that their lines stay whole and in order.
func Open(stdout, stderr *os.File) (out, errs *Queue) {
	out = newQueue(stdout)
	outInfo, _ := stdout.Stat()
	errInfo, _ := stderr.Stat()
	if os.SameFile(outInfo, errInfo) { // false if either is unknown
		return out, out
	}
	return out, newQueue(stderr)
}

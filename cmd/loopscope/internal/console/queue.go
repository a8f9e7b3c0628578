package console

import (
	"fmt"
	"os"
	"sync"
)

// maxQueued is how many bytes may wait for a reader. It holds a summary of every loop at once.
const maxQueued = 4 << 20

// Queue writes lines to a file in the background. It is safe for concurrent use.
type Queue struct {
	// File is for output that must wait rather than be dropped.
	File *File

	mu    sync.Mutex
	lines [][]byte
	size  int
	// dropped counts the lines that found no room, and unreported those of which no line has told yet.
	dropped, unreported uint64
	// drained is open while a goroutine is writing the lines.
	drained chan struct{}
}

func newQueue(file *os.File) *Queue {
	q := &Queue{File: &File{File: file}, drained: make(chan struct{})}
	close(q.drained)
	return q
}

// Write queues a line, and neither blocks nor fails. If there is no room, it drops that line and
// all others until the reader has caught up. A line with their count then takes their place.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unreported > 0 || q.size+len(line) > maxQueued {
		q.dropped++
		q.unreported++
	} else {
		q.lines = append(q.lines, append([]byte{}, line...))
		q.size += len(line)
	}
	select {
	case <-q.drained:
		q.drained = make(chan struct{})
		go q.drain()
	default:
	}
	return len(line), nil
}

// drain writes each line by itself, since a pipe keeps a write of up to 4 KiB in one piece.
func (q *Queue) drain() {
	for line := q.next(); line != nil; line = q.next() {
		_, _ = q.File.Write(line) // there is nowhere to say that the reader has gone
	}
}

// next takes the next line to write. If there is none, it returns nil and the queue is drained.
func (q *Queue) next() (line []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.lines) > 0:
		line, q.lines[0] = q.lines[0], nil
		q.lines = q.lines[1:]
		q.size -= len(line)
	case q.unreported > 0:
		line = fmt.Appendf(nil, "loopscope: %d lines were dropped here, since they were not read in time\n", q.unreported)
		q.unreported = 0
	default:
		close(q.drained)
	}
	return line
}

// Drained returns a channel that is closed once all that is queued now has been written.
func (q *Queue) Drained() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.drained
}

// Dropped returns how many lines have found no room.
func (q *Queue) Dropped() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Fd returns the file's descriptor, by which a caller can tell a terminal.
func (q *Queue) Fd() uintptr { return q.File.Fd() }

package loop

import (
	"fmt"
	"os"

	"github.com/loopscope/loopscope/loop/internal/poller"
)

// readSize is the length of the buffer that all of a loop's reads share.
const readSize = 64 << 10

// ioState is what a loop needs for its descriptors.
type ioState struct {
	watchers []*watcher // by descriptor
	watched  int
	// batch counts the polls that returned events.
	batch uint64
	// ready holds the events of this batch that are still to be handled.
	ready  []poller.Event
	buffer []byte
	// spare is kept to be closed when descriptors run out.
	spare *os.File
	// served counts the open connections that were accepted or adopted.
	served   int
	notifier *notifier
}

func (io *ioState) readBuffer() []byte {
	if io.buffer == nil {
		io.buffer = make([]byte, readSize)
	}
	return io.buffer
}

func (io *ioState) close() error {
	if io.spare == nil {
		return nil
	}
	return io.spare.Close()
}

// perEventCap caps the reads or accepts for one event, so that a busy socket cannot starve the rest.
const perEventCap = 32

// burst paces a socket that cannot tell whether more is waiting. It holds the last batch in which
// the socket was ready.
type burst uint64

// allowance returns how often to read now. It is once, which spares a call that finds nothing,
// unless the socket was ready in the last batch too.
func (b *burst) allowance(batch uint64) int {
	again := uint64(*b) == batch-1
	if *b = burst(batch); again {
		return perEventCap
	}
	return 1
}

// watcher connects a descriptor to the handle that waits for it.
type watcher struct {
	client   interface{ ready(poller.Events) }
	fd       int
	interest poller.Events
	// since is the batch in which watching began. That batch's events are older than the watcher.
	since uint64
}

// watch replaces the conditions that w waits for.
func (l *Loop) watch(w *watcher, interest poller.Events) error {
	if interest == w.interest {
		return nil
	}
	io := &l.io
	if missing := w.fd + 1 - len(io.watchers); missing > 0 {
		io.watchers = append(io.watchers, make([]*watcher, missing)...)
	}
	if other := io.watchers[w.fd]; other != nil && other != w {
		return fmt.Errorf("descriptor %d is already watched by this loop", w.fd)
	}
	// A removal fails only if the descriptor is already closed, which has removed it.
	if err := l.poller.Change(w.fd, w.interest, interest); err != nil && interest != 0 {
		return err
	}
	switch {
	case interest == 0:
		io.watchers[w.fd] = nil
		io.watched--
	case w.interest == 0:
		io.watchers[w.fd], w.since = w, io.batch
		io.watched++
	}
	w.interest = interest
	return nil
}

// unwatch stops watching, which cannot fail.
func (l *Loop) unwatch(w *watcher) { _ = l.watch(w, 0) }

// remind has the poller report w again if there is something left to read.
func (l *Loop) remind(w *watcher) {
	if w.interest == poller.Arrivals {
		_ = l.watch(w, poller.Readable) // a change needs nothing that the kernel could refuse
	}
}

package loop

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
)

// Events is a set of conditions of a descriptor.
type Events uint32

// The conditions. Failed and HungUp are reported whether or not they were asked for, together with
// those that were, since a read or a write is how to learn more.
const (
	Readable = Events(poller.Readable)
	Writable = Events(poller.Writable)
	Urgent   = Events(poller.Urgent)
	Failed   = Events(poller.Failed)
	HungUp   = Events(poller.HungUp)
)

// Watch calls a function in every iteration in which a descriptor is ready. The descriptor stays
// the caller's, who must stop the watch before closing it.
type Watch struct {
	resource
	w  watcher
	fn func(Events)
}

// Watch starts watching fd, which no other handle of the loop may be watching.
func (l *Loop) Watch(fd int, events Events, fn func(Events)) (*Watch, error) {
	if err := l.accepts("watch", fn != nil); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || int(int32(fd)) != fd {
		return nil, fmt.Errorf("watch descriptor %d: %w", fd, unix.EBADF)
	}
	w := &Watch{fn: fn}
	w.open(l, record.Poll, w)
	w.w = watcher{client: w, fd: fd}
	if err := w.Set(events); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Set replaces the conditions that are watched for. With none, the watch is stopped.
func (w *Watch) Set(events Events) error {
	if err := w.usable("set"); err != nil {
		return err
	}
	events &= Readable | Writable | Urgent | Failed | HungUp
	if err := w.loop.watch(&w.w, poller.Events(events)); err != nil {
		return fmt.Errorf("watch descriptor %d: %w", w.w.fd, err)
	}
	w.setActive(events != 0)
	return nil
}

func (w *Watch) ready(events poller.Events) {
	if events&(poller.Failed|poller.HungUp) != 0 {
		events |= w.w.interest & (poller.Readable | poller.Writable)
	}
	w.call(meter.PC(w.fn))
	w.fn(Events(events))
}

// Close stops the watch for good, and leaves the descriptor open.
func (w *Watch) Close() {
	w.loop.unwatch(&w.w)
	w.beginClose()
}

func (w *Watch) String() string { return w.describe(fmt.Sprintf("fd %d, %s", w.w.fd, calling(w.fn))) }

package loop

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

const (
	changed = unix.IN_MODIFY | unix.IN_ATTRIB
	renamed = unix.IN_CREATE | unix.IN_DELETE | unix.IN_DELETE_SELF | unix.IN_MOVE | unix.IN_MOVE_SELF
)

// notifier is the inotify instance that a loop has while it watches any file.
type notifier struct {
	loop *Loop
	w    watcher
	// watches of the same file have the same id. The slices are replaced, never changed.
	watches map[int32][]*FileWatch
}

func (l *Loop) addFileWatch(w *FileWatch) error {
	if l.io.notifier == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("inotify_init1", err)
		}
		n := &notifier{loop: l, watches: map[int32][]*FileWatch{}}
		n.w = watcher{client: n, fd: fd}
		if err := l.watch(&n.w, poller.Readable); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		l.io.notifier = n
	}
	n := l.io.notifier
	defer n.closeIfUnused()
	id, err := unix.InotifyAddWatch(n.w.fd, w.path, changed|renamed)
	if err == unix.ENOSPC {
		return errors.New("the limit fs.inotify.max_user_watches has been reached")
	} else if err != nil {
		return err
	}
	w.id = int32(id)
	n.watches[w.id] = append(slices.Clip(n.watches[w.id]), w)
	return nil
}

func (l *Loop) removeFileWatch(w *FileWatch) {
	n := l.io.notifier
	n.watches[w.id] = slices.DeleteFunc(slices.Clone(n.watches[w.id]), func(other *FileWatch) bool { return other == w })
	if len(n.watches[w.id]) == 0 {
		delete(n.watches, w.id)
		_, _ = unix.InotifyRmWatch(n.w.fd, uint32(w.id)) // it went with the file, if that was removed
		n.closeIfUnused()
	}
}

func (n *notifier) closeIfUnused() {
	if len(n.watches) == 0 {
		n.loop.unwatch(&n.w)
		n.loop.io.notifier = nil
		_ = unix.Close(n.w.fd)
	}
}

func (n *notifier) ready(poller.Events) {
	buffer := n.loop.io.readBuffer()
	length, _ := sys.Read(n.w.fd, buffer) // with room for any event, it fails only if there is none
	n.loop.meter.Moved(length)
	var calls queue[fileCall]
	for rest := buffer[:length]; len(rest) > 0; {
		id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
		name := unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])
		rest = rest[end:]

		event := FileEvent{Renamed: mask&renamed != 0, Changed: mask&changed != 0, Overflow: mask&unix.IN_Q_OVERFLOW != 0}
		watches := n.watches[id]
		if event.Overflow {
			watches = slices.Concat(slices.Collect(maps.Values(n.watches))...)
		} else if event == (FileEvent{}) {
			continue
		}
		for _, w := range watches {
			event.Name = cmp.Or(name, filepath.Base(w.path))
			calls.push(fileCall{w, event})
		}
	}

	defer func() { // what a panic leaves is run in the next pending phase
		for _, c := range calls.all() {
			n.loop.complete(c.watch.kind, c.watch.ctx, func(error) { c.run() }, nil)
		}
	}()
	for !calls.empty() {
		calls.pop().run()
	}
}

type fileCall struct {
	watch *FileWatch
	event FileEvent
}

func (c fileCall) run() {
	if w := c.watch; !w.closed {
		w.call(meter.PC(w.fn))
		w.fn(c.event)
	}
}

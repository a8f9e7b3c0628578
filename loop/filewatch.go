package loop

import (
	"fmt"

	"github.com/loopscope/loopscope/internal/record"
)

// FileEvent says that something has happened to a watched file, or in a watched directory.
type FileEvent struct {
	// Name is that of the entry in the directory, or else the base name of the watched path.
	Name string
	// Renamed says that the file was created, removed or moved, and Changed that its content or
	// attributes were changed.
	Renamed, Changed bool
	// Overflow says that events were lost, and that what is watched should be read again.
	Overflow bool
}

// FileWatch calls a function for changes to a file, or to the entries of one directory. It follows
// the file and not its name, so to see a file being replaced, watch its directory.
type FileWatch struct {
	resource
	path string
	fn   func(FileEvent)
	id   int32
}

// WatchFile starts watching path. On systems other than Linux, it returns [errors.ErrUnsupported].
func (l *Loop) WatchFile(path string, fn func(FileEvent)) (*FileWatch, error) {
	if err := l.accepts("watch "+path, fn != nil); err != nil {
		return nil, err
	}
	w := &FileWatch{path: path, fn: fn}
	if err := l.addFileWatch(w); err != nil {
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	w.open(l, record.FSEvent, w)
	w.setActive(true)
	return w, nil
}

// Close stops watching.
func (w *FileWatch) Close() {
	if w.beginClose() {
		w.loop.removeFileWatch(w)
	}
}

func (w *FileWatch) String() string { return w.describe(w.path + ", " + calling(w.fn)) }

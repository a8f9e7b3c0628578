package v8

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/sourcemap"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

// Reader names the JavaScript frames of one process. It is safe for concurrent use.
type Reader struct {
	layout  *layout
	memory  io.ReaderAt
	scripts *lru.Cache[scriptKey, *script]
	maps    *sourcemap.Loader
	// scanning is held while a script is read, so that the samples of later stalls do not read it too.
	scanning sync.Mutex
}

// NewReader prepares to read the V8 in file, which the process with this pid has loaded.
func NewReader(file *object.File, pid int, maps *sourcemap.Cache) (*Reader, error) {
	l, err := readLayout(file)
	if err != nil {
		return nil, err
	}
	open := func(name string) (*os.File, error) { return target.Open(pid, name) }
	return newReader(l, target.Memory(pid), maps.Loader(open)), nil
}

func newReader(l *layout, memory io.ReaderAt, maps *sourcemap.Loader) *Reader {
	scripts, _ := lru.New[scriptKey, *script](maxScripts) // fails only for a size below 1
	return &Reader{layout: l, memory: memory, scripts: scripts, maps: maps}
}

// Stack names the frames of one sample. Call Frames for each machine frame, with one growing list,
// and then Finish. Files are as the program gave them, and must be cleaned to be shown.
type Stack struct {
	reader *Reader
	thread unwind.Machine
	heap   heap
	began  time.Time
	// scripts holds those that the sample has met, by their Script objects.
	scripts map[value]*script

	generated []generatedFrame
	// The first note on a package's script is given only if there is none on another script.
	ownNote, packageNote string
}

// generatedFrame is a frame whose script has a source map.
type generatedFrame struct {
	index     int
	sourceMap *sourcemap.Entry
	site      *site
}

// Stack begins a sample of a thread.
func (r *Reader) Stack(t unwind.Machine) *Stack {
	return &Stack{reader: r, thread: t, heap: newHeap(r.layout, t.Heap()), began: time.Now(), scripts: map[value]*script{}}
}

// Finish puts the original files, lines and names in the frames that have a source map. It may
// wait most of a second for a new map, which is why it comes after all reading of the heap.
// Those frames get their Package from packageOf. It returns why a line is missing or is not the
// original one, or nothing.
func (s *Stack) Finish(frames []instrument.Frame, packageOf func(script, source string) string) (note string) {
	for _, generated := range s.generated {
		frame := &frames[generated.index]
		m, err := generated.sourceMap.Wait(s.began)
		if err != nil {
			s.note(frame.File, "the source map of %s is not used: %v", err)
			continue
		}
		original := generated.site.original(m)
		if original.file != "" {
			frame.Package = packageOf(frame.File, original.file)
			frame.File, frame.Line, frame.StartLine = original.file, original.line, original.startLine
		}
		frame.Function = cmp.Or(original.name, frame.Function)
	}
	switch {
	case s.heap.exhausted():
		return fmt.Sprintf("naming the JavaScript frames is over the limit of %d M reads of the heap", maxReads>>20)
	case s.heap.oversized:
		return fmt.Sprintf("a function is shown at its first line, since its tables are over the limit of %d MiB", maxTable>>20)
	}
	return cmp.Or(s.ownNote, s.packageNote)
}

// note records a trouble with a script. The format takes the script's name and the error.
func (s *Stack) note(file, format string, err error) {
	note := &s.ownNote
	if strings.Contains(file, "/node_modules/") {
		note = &s.packageNote
	}
	if *note == "" {
		*note = fmt.Sprintf(format, path.Base(cmp.Or(filename.Clean(file), "a script")), err)
	}
}

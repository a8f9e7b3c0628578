package python

import (
	"cmp"
	"errors"

	"github.com/loopscope/loopscope/agent/internal/runtimes/python/cpython"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
)

// Interpreter is CPython.
func (r *runtime) Interpreter() unwind.Interpreter {
	return unwind.Interpreter{
		Language: r, Library: library, Marker: cpython.Marker, Machinery: "/lib-dynload/", Shown: "uv_",
		Open: func(m *unwind.Module, _ int) (func(unwind.Machine) unwind.Calls, error) {
			reader, err := cpython.NewReader(m.File, m.Bias)
			return func(machine unwind.Machine) unwind.Calls { return readCalls(reader, machine) }, err
		},
	}
}

// calls is the Python of one sample.
type calls struct {
	reader *cpython.Reader
	heap   *target.View
	stack  cpython.Stack
	// callback stands for the handle that asyncio runs, or else for the outermost coroutine.
	callback uint64
	note     string
	err      error
}

// readCalls must follow the capture of the machine's stack at once, if the two are to agree.
func readCalls(reader *cpython.Reader, machine unwind.Machine) *calls {
	const tries = 4
	c := &calls{reader: reader, heap: machine.Heap(), err: cpython.ErrTorn}
	id, main := machine.ThreadID()
	for try := 0; try < tries && errors.Is(c.err, cpython.ErrTorn); try++ {
		c.heap.Reset()
		c.stack, c.err = reader.Stack(c.heap, id, main)
	}
	return c
}

func (c *calls) Anchors() (anchors []uint64) {
	for _, f := range c.stack.Frames {
		anchors = append(anchors, f.Anchor)
	}
	return anchors
}

func (c *calls) Append(frames []instrument.Frame, call unwind.Call) []instrument.Frame {
	f := c.stack.Frames[call.Index]
	frame, note := c.reader.Describe(c.heap, f)
	switch {
	case frame.Function == "":
		return frames
	case frame.Function == "Handle._run":
		c.callback = f.Self
	case f.Coroutine != 0:
		c.callback = f.Coroutine
	}
	c.note = cmp.Or(c.note, note)
	return append(frames, frame)
}

func (c *calls) Finish(_ []instrument.Frame, s *unwind.Sample) error {
	s.Note, s.Callback, s.Collecting = cmp.Or(s.Note, c.note), c.callback, c.stack.Collecting
	return c.err
}

package node

import (
	"cmp"
	"errors"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/sourcemap"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node/v8"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// Interpreter is V8. All the processes that it opens share one cache of source maps.
func (r *runtime) Interpreter() unwind.Interpreter {
	var maps sourcemap.Cache
	return unwind.Interpreter{
		Language: r, Library: library, Marker: v8.Marker, Compiles: true,
		Shown: "uv_", ThreadStart: "_ZZN4node6worker6Worker11StartThread",
		Open: func(m *unwind.Module, pid int) (func(unwind.Machine) unwind.Calls, error) {
			reader, err := v8.NewReader(m.File, pid, &maps)
			return func(machine unwind.Machine) unwind.Calls {
				return &calls{language: r, machine: machine, stack: reader.Stack(machine)}
			}, err
		},
	}
}

// calls is the JavaScript of one sample.
type calls struct {
	language unwind.Language
	machine  unwind.Machine
	stack    *v8.Stack
	// callback is a digest of the receivers of Node's frames and of the user's outermost: the timer
	// or the socket that is being called back.
	callback uint64
	err      error
}

func (*calls) Anchors() []uint64 { return nil }

func (c *calls) Append(frames []instrument.Frame, call unwind.Call) []instrument.Frame {
	longer, ok := c.stack.Frames(frames, call)
	if !ok {
		c.err = errors.New("a JavaScript frame moved while it was read")
	}
	if len(longer) > len(frames) {
		if c.language.Origin(longer[len(longer)-1]) != unwind.Platform {
			c.callback = 0
		}
		c.callback = unwind.Mix(c.callback, v8.Receiver(c.machine, call))
	}
	return longer
}

func (c *calls) Finish(frames []instrument.Frame, s *unwind.Sample) error {
	s.Note, s.Callback = cmp.Or(c.stack.Finish(frames, mappedPackage), s.Note), c.callback
	return c.err
}

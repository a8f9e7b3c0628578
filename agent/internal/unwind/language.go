package unwind

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
)

// Origin is whose code a frame runs.
type Origin int

// From the least likely to be at fault to the most.
const (
	// Platform is a runtime, its standard library or the system's.
	Platform Origin = iota
	// Dependency is an installed package.
	Dependency
	// Own is the user's own code.
	Own
)

// Language tells the user's code from the rest.
type Language interface {
	// Origin judges a frame by its file and its name.
	Origin(instrument.Frame) Origin
	// Package names the installed package that a frame belongs to. Only a Dependency has one.
	Package(instrument.Frame) string
	// MayBeOwn reports whether a module may hold machine code of the user's.
	MayBeOwn(*Module) bool
}

// Interpreter says how to find one in a process, and how to read its calls.
type Interpreter struct {
	Language Language
	// It is the executable, or else the library with this prefix, that has the symbol Marker.
	Library, Marker string
	// Compiles says that its calls are machine frames with frame pointers and no unwind rules.
	// Otherwise it keeps them off the stack.
	Compiles bool
	// Outside the innermost interpreted frame, its own machinery is left out of a stack: the
	// executable, its library, and any file under the folder Machinery. Functions whose names
	// begin with Shown stay.
	Machinery, Shown string
	// ThreadStart begins the symbol of the function with which its threads start, if there is one.
	ThreadStart string
	// Open prepares to read a process's calls. The function that it returns begins one sample,
	// straight after its stack is taken, and must be safe for concurrent use.
	Open func(m *Module, pid int) (func(Machine) Calls, error)
}

// Machine is a sampled thread. Its Word reads the stack as it was taken.
type Machine interface {
	cfi.Memory
	Heap() *target.View
	Arch() *cfi.Arch
	CodeAt(pc uint64) Code
	// ThreadID returns the thread's id in its own PID namespace, and whether it is the main thread.
	ThreadID() (id int, main bool)
}

// Code says whose machine code an address is.
type Code int

// An interpreter's code is compiled at run time or built into its file. All else is native.
const (
	Native Code = iota
	Compiled
	Builtin
)

// Calls names the interpreted calls of one sample.
type Calls interface {
	// Anchors has an entry for each call that is kept off the stack, innermost first: an address
	// in the machine frame that runs it, or zero for the outermost.
	Anchors() []uint64
	// Append adds the frames of a call, innermost first, to one growing list.
	Append([]instrument.Frame, Call) []instrument.Frame
	// Finish may improve the frames, and sets the sample's Note, Callback and Collecting.
	// Its error says why frames are missing.
	Finish([]instrument.Frame, *Sample) error
}

// Call is a machine frame in an interpreter's code, or else the call at Index in [Calls.Anchors].
type Call struct {
	Index      int
	PC, SP, FP uint64
	// Interrupted holds the registers if the frame was running, and is nil if it was calling.
	Interrupted *cfi.Registers
}

// interpreter is one that has been found in a process. It has either begin or err.
type interpreter struct {
	*Interpreter
	module *Module
	begin  func(Machine) Calls
	err    error
}

// findInterpreter looks in a module that has been loaded.
func (m *Module) findInterpreter() *interpreter {
	for _, candidate := range m.process.unwinder.interpreters {
		if !m.Main && !m.isNamed(candidate.Library) {
			continue
		}
		if _, ok := m.Lookup(candidate.Marker); ok {
			found := &interpreter{Interpreter: &candidate, module: m}
			found.begin, found.err = candidate.Open(m, m.process.pid)
			return found
		}
	}
	return nil
}

func (s *space) interpreter() *interpreter {
	for _, m := range s.mapped {
		mayHold := func(candidate Interpreter) bool { return m.Main || m.isNamed(candidate.Library) }
		// A module that cannot be loaded now may be later, so only a loaded one's answer is kept.
		if !slices.ContainsFunc(m.process.unwinder.interpreters, mayHold) || m.load() != nil {
			continue
		}
		if found := m.interpreter(); found != nil {
			return found
		}
	}
	return nil
}

func (in *interpreter) hides(s *step) bool {
	if s.module == nil || strings.HasPrefix(s.site.Symbol, in.Shown) {
		return false
	}
	return s.module == in.module || s.module.Main || in.Machinery != "" && strings.Contains(s.module.Path, in.Machinery)
}

func (w *walk) beginCalls() {
	if w.interpreter != nil && w.interpreter.err == nil {
		w.calls = w.interpreter.begin(w)
	}
}

func (w *walk) language() Language {
	if w.interpreter != nil {
		return w.interpreter.Language
	}
	return w.process.language
}

func (w *walk) compiles() bool { return w.interpreter != nil && w.interpreter.Compiles }

func (w *walk) callsOffStack() bool { return w.calls != nil && !w.compiles() }

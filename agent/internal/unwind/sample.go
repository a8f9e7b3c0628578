package unwind

import (
	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/instrument"
)

// MaxFrames is how many of a stack's innermost frames a sample names.
const MaxFrames = 128

// Sample is a thread's stack at one moment.
type Sample struct {
	Process  *Process
	PID, TID int
	// SP is the thread's stack pointer.
	SP uint64
	// Language is that of the interpreter found in the process, or else the one that it was opened with.
	Language Language
	// Frames holds the innermost MaxFrames frames, native and interpreted, innermost first.
	// An interpreter's own machinery is left out, except inside the innermost interpreted frame.
	Frames []instrument.Frame
	// Outer holds the outermost frames that Frames has no room for; Cut says that there are any.
	Outer []instrument.Frame
	Cut   bool
	// Native holds the machine's frames in mapped files, innermost first, none hidden.
	Native []NativeFrame
	// Complete says that the walk reached the thread's first frame.
	Complete bool
	// Reason says why frames or their names are missing.
	Reason string
	// Note says why a frame that is there lacks its line, or its original file and line.
	Note string
	// HasInterpreter says that the process has one, and Interpreted that this thread's frames in it
	// were all read.
	HasInterpreter, Interpreted bool
	// Collecting says that the interpreter's own state shows its garbage collector at work, on any thread.
	Collecting bool
	// Callback is a digest that stays the same during one callback of an interpreter's loop,
	// unless the collector moves its objects, and mostly differs between two.
	Callback uint64
	// Blocked says that the thread was off the CPU and not runnable.
	Blocked bool
	// Syscall is the call that a blocked thread is in, if any.
	Syscall *Syscall
}

// Syscall is a system call in progress.
type Syscall = capture.Syscall

// NativeFrame is a call in machine code.
type NativeFrame struct {
	Module *Module
	// Address is the ELF virtual address in Module of the next instruction: the pc in the
	// innermost frame, and a return address in the others.
	Address uint64
	// Symbol is the name of the function as the linker has it, or empty.
	Symbol string
	// State is a digest of the registers that the frame keeps across calls. It stays the same
	// during one call that the frame makes, and mostly differs between the turns of a loop in it.
	State uint64
}

package cpython

import (
	"cmp"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// Offsets that are the same from CPython 3.8 to 3.10, whose frames are not read.
const (
	oldMainInterpreter    = 40
	oldInterpreterThreads = 8
	oldThreadHandle       = 176
	oldGeneratorHook      = 224
	oldThreadContext      = 240
	oldContextEntered     = 40
)

// LoopState is what a thread's state says of asyncio, or of a loop that works as it does.
type LoopState struct {
	// Running goes by the hook for asynchronous generators, which a loop sets for as long as it runs.
	Running bool
	// InCallback goes by the context, which a loop enters for each callback.
	InCallback bool
}

// ReadLoopState reads the state of the thread whose stack pointer is sp, in the CPython in file,
// which the process has loaded at bias. It reports false unless that is 3.8 to 3.10.
func ReadLoopState(file *object.File, bias uint64, mem *target.View, sp uint64) (LoopState, bool) {
	_, since311 := readVersion(file)
	_, since38 := file.Lookup("PyConfig_InitPythonConfig")
	runtime, ok := file.Lookup(Marker)
	if !ok || !since38 || since311 {
		return LoopState{}, false
	}
	thread := threadOnStack(mem, mem.U64(bias+runtime.Address+oldMainInterpreter), sp)
	if thread == 0 {
		return LoopState{}, false
	}
	context := mem.U64(thread + oldThreadContext)
	return LoopState{Running: mem.U64(thread+oldGeneratorHook) != 0, InCallback: mem.U32(context+oldContextEntered) != 0}, true
}

// threadOnStack returns the PyThreadState that a stack belongs to, or zero. These versions know a
// thread only by its pthread_t, which lies at the top of its stack. The process's first stack
// lies above them all, and is that of the list's last thread.
func threadOnStack(mem *target.View, interpreter, sp uint64) uint64 {
	var nearest, last uint64
	thread := mem.U64(interpreter + oldInterpreterThreads)
	for range maxThreads {
		if thread == 0 {
			return cmp.Or(nearest, last)
		}
		if top := mem.U64(thread + oldThreadHandle); top > sp && (nearest == 0 || top < mem.U64(nearest+oldThreadHandle)) {
			nearest = thread
		}
		last, thread = thread, mem.U64(thread+threadNext)
	}
	return 0
}

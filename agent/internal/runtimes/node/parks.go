package node

import (
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// isParked reports whether a thread sleeps in Atomics.wait, or in WebAssembly's form of it.
func isParked(s *unwind.Sample) bool {
	inFutex := s.Syscall != nil && syscalls.Name(s.Syscall.Number) == "futex"
	return inFutex && native.HasSymbol(s.Native, "14FutexEmulation", "Builtin_AtomicsWait")
}

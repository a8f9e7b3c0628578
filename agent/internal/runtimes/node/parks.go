package node

import (
	"encoding/binary"
	"slices"

	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// waitFrames is enough stack for the calls between Atomics.wait and its syscall.
const waitFrames = 2 << 10

// parkMark returns the mark of a sleep in Atomics.wait, or in WebAssembly's form of it, and zero for
// any other. The futex would not do: since Node 24 all of a thread's waits for V8's locks share it.
func parkMark(s *unwind.Sample) probes.ParkMark {
	if s.Syscall == nil || syscalls.Name(s.Syscall.Number) != "futex" {
		return probes.ParkMark{}
	}
	i := slices.IndexFunc(s.Native, func(f unwind.NativeFrame) bool {
		return native.HasSymbol([]unwind.NativeFrame{f}, "14FutexEmulation", "Builtin_AtomicsWait")
	})
	if i < 0 {
		return probes.ParkMark{}
	}
	returnAddress := s.Native[i].Module.Bias + s.Native[i].Address
	stack := make([]byte, waitFrames)
	n, _ := target.Memory(s.TID).ReadAt(stack, int64(s.SP)) // what is not read is not searched
	for offset := 0; offset+8 <= n; offset += 8 {
		if binary.LittleEndian.Uint64(stack[offset:])&probes.AddressMask == returnAddress {
			return probes.ParkMark{Offset: uint64(offset), ReturnAddress: returnAddress}
		}
	}
	return probes.ParkMark{}
}

package capture

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// loadSavedRegisters loads a task iterator that prints the registers that a thread had when it
// entered the kernel. /proc gives two of them, and unwinding needs the frame and link registers too.
func loadSavedRegisters() (*ebpf.Program, error) {
	size := int32(8 * len(host.saved))
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "saved_registers", Type: ebpf.Tracing, AttachType: ebpf.AttachTraceIter, AttachTo: "task",
		License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R6, asm.R1, 0, asm.DWord), // ctx->meta
			asm.LoadMem(asm.R1, asm.R1, 8, asm.DWord), // ctx->task
			asm.JEq.Imm(asm.R1, 0, "done"),
			asm.FnTaskPtRegs.Call(),
			asm.Mov.Reg(asm.R3, asm.R0),
			asm.Mov.Reg(asm.R7, asm.RFP),
			asm.Add.Imm(asm.R7, -size),
			asm.Mov.Reg(asm.R1, asm.R7),
			asm.Mov.Imm(asm.R2, size),
			asm.FnProbeReadKernel.Call(),
			asm.LoadMem(asm.R1, asm.R6, 0, asm.DWord), // meta->seq
			asm.Mov.Reg(asm.R2, asm.R7),
			asm.Mov.Imm(asm.R3, size),
			asm.FnSeqWrite.Call(),
			asm.Mov.Imm(asm.R0, 0).WithSymbol("done"),
			asm.Return(),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("load task iterator: %w", err)
	}
	// Before Linux 6.1 an iterator ignores the filter and visits every task. A kernel that knows
	// the filter refuses one that names both a thread and a process.
	link, err := linkIterator(program, taskFilter{tid: 1, pid: 1})
	if errors.Is(err, unix.EINVAL) {
		return program, nil
	}
	if err == nil {
		_ = unix.Close(link) // never used
	}
	_ = program.Close() // never used
	return nil, errors.New("task iterators cannot be limited to one thread")
}

// taskFilter is the task member of union bpf_iter_link_info, which cilium/ebpf does not expose.
type taskFilter struct{ tid, pid, _, _ uint32 }

func linkIterator(program *ebpf.Program, filter taskFilter) (int, error) {
	attr := struct {
		program, _, attachType, _ uint32
		filter                    *taskFilter
		size, _                   uint32
	}{program: uint32(program.FD()), attachType: unix.BPF_TRACE_ITER, filter: &filter, size: uint32(unsafe.Sizeof(filter))}
	defer runtime.KeepAlive(program)
	return bpf(unix.BPF_LINK_CREATE, &attr)
}

func bpf[T any](command uintptr, attr *T) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// savedRegisters runs the iterator on one thread.
func savedRegisters(program *ebpf.Program, tid int) (cfi.Registers, bool) {
	link, err := linkIterator(program, taskFilter{tid: uint32(tid)})
	if err != nil {
		return cfi.Registers{}, false
	}
	defer unix.Close(link) //nolint:errcheck // only read
	output, err := bpf(unix.BPF_ITER_CREATE, &[2]uint32{uint32(link)})
	if err != nil {
		return cfi.Registers{}, false
	}
	defer unix.Close(output) //nolint:errcheck // only read
	raw := make([]byte, 8*len(host.saved))
	n, _ := unix.Read(output, raw)
	return decode(host.saved, raw), n == len(raw)
}

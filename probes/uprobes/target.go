package uprobes

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

// Target is the libuv of one process, and the instructions to probe in it.
type Target struct {
	PID int
	// File holds libuv's code. [Window.Attach] takes it over.
	File  *os.File
	Sites []Site
	// Pool is needed only for timing jobs.
	Pool PoolLayout
}

// probed identifies the process and its file. Containers see one file on different devices, so
// its size and inode number stand for it.
func (t *Target) probed() (bpfProbed, error) {
	var file unix.Stat_t
	err := unix.Fstat(int(t.File.Fd()), &file)
	return bpfProbed{Pid: uint64(t.PID), File: uint64(file.Size)<<32 | uint64(uint32(file.Ino))}, os.NewSyscallError("fstat", err)
}

// Site is an instruction to probe.
type Site struct {
	// Offset is the instruction's place in the file.
	Offset uint64
	// Stepped says that the kernel must single-step the instruction, which makes a hit dearer.
	Stepped bool

	// Phase is the phase that begins at a site in uv_run, or NoPhase where that returns.
	// After is the phase that comes before.
	Phase, After instrument.Phase
	// TakesLoop says that the site is a call whose first argument is the loop.
	TakesLoop bool

	// Step is the step in a job's life that a site in the pool's code shows.
	Step Step
	// LinkRegister is the register, counted from 1, that holds the job's link at [Begin].
	// If it is zero, the job is the first argument.
	LinkRegister uint8
}

// Step is a step in a job's life.
type Step uint8

// Submit is the entry to uv__work_submit, and QueueWork that to a uv_queue_work in which it is inlined.
const (
	Submit    = Step(bpfStepSUBMIT)
	QueueWork = Step(bpfStepQUEUE_WORK)
	Cancel    = Step(bpfStepCANCEL)
	Begin     = Step(bpfStepBEGIN)
	Finish    = Step(bpfStepFINISH)
)

// PoolLayout holds addresses in the target's process. Any may be zero.
type PoolLayout struct {
	// Queue and Threads are libuv's queue of jobs and its count of threads.
	Queue, Threads uint64
	Work           WorkLayout
}

// WorkLayout tells apart the work of a runtime that runs all of it through one function. There,
// each uv_work_t is part of an object whose class says what the work is. Offsets count from the uv_work_t.
type WorkLayout struct {
	// Runtime is where the runtime's own code and data are.
	Runtime Range
	// VtableOffset is where the object points to its vtable.
	VtableOffset int64
	// WrapperVtable is that of a class that only calls the function at FunctionOffset.
	WrapperVtable  Range
	FunctionOffset int64
}

// Range is a range of addresses.
type Range struct{ Start, Size uint64 }

// steppedHits is how many hits one counts as if the kernel must single-step its instruction.
const steppedHits = 4

// cookie packs the site as the programs' union cookie.
func (s Site) cookie(window uint8) uint64 {
	takesLoop, weight := uint8(0), uint8(1)
	if s.TakesLoop {
		takesLoop = 1
	}
	if s.Stepped {
		weight = steppedHits
	}
	return binary.NativeEndian.Uint64([]byte{window, weight, uint8(s.Phase) | uint8(s.Step), uint8(s.After), takesLoop, s.LinkRegister, 0, 0})
}

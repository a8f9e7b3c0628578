package proc

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// PrivateMemory returns the bytes of the process's own resident memory, whose page tables a fork
// copies. It is zero if that cannot be read.
func (p Process) PrivateMemory() uint64 {
	var size, resident, shared uint64
	_, _ = fmt.Sscan(p.Read("statm"), &size, &resident, &shared)
	return (resident - min(shared, resident)) * uint64(os.Getpagesize())
}

// IsChildsOutput reports whether a pipe, as [Process.Descriptor] shows it, is the standard output
// or error of one of the latest children of a thread.
func (p Process) IsChildsOutput(tid int, pipe string) bool {
	const mostChildren = 16
	if !strings.HasPrefix(pipe, "pipe:") {
		return false
	}
	children := strings.Fields(p.Read(fmt.Sprintf("task/%d/children", tid)))
	return slices.ContainsFunc(children[max(len(children)-mostChildren, 0):], func(child string) bool {
		pid, _ := strconv.Atoi(child)
		return Process{PID: pid}.Descriptor(1) == pipe || Process{PID: pid}.Descriptor(2) == pipe
	})
}

// Package unwind samples the stacks of other processes' threads and names their frames, in native
// code and in the interpreters that it is told of. The target needs no flag or module, and is never stopped.
//
// A target's memory and files are untrusted. What cannot be read gives fewer frames and a reason.
// Only names, lines and addresses in files leave this package, never bytes of a stack or a heap.
package unwind

import (
	"github.com/loopscope/loopscope/agent/internal/unwind/capture"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Unwinder holds what processes share: the tables of their binaries, by build id. It is
// safe for concurrent use, and so are its processes and threads.
type Unwinder struct {
	kernel       capture.Kernel
	files        object.Cache
	interpreters []Interpreter
}

// New returns an Unwinder that has loaded no tables yet, and looks for the given interpreters.
func New(interpreters ...Interpreter) *Unwinder {
	u := &Unwinder{interpreters: interpreters}
	go u.kernel.Warm()
	return u
}

// StopReading ends all work on the tables of binaries, at once and for good. The samples that
// wait for it get fewer frames.
func (u *Unwinder) StopReading() { u.files.Stop() }

// Close releases all tables. Processes and threads are closed separately.
func (u *Unwinder) Close() error {
	u.files.Stop()
	return u.kernel.Close()
}

// Package stack samples the stacks of other processes' threads and names their frames.
package stack

import "errors"

// Unwinder holds what processes share.
type Unwinder struct{}

// Process is a process whose threads can be sampled.
type Process struct{}

// Thread is a thread that can be sampled.
type Thread struct{}

// Module is a file that a process has mapped as code.
type Module struct{ Path string }

// New returns an Unwinder.
func New() *Unwinder { return &Unwinder{} }

// Open prepares to sample a process.
func (*Unwinder) Open(pid int) (*Process, error) { return &Process{}, nil }

// Close releases the tables.
func (*Unwinder) Close() error { return nil }

// Warm loads what the first sample would need.
func (*Process) Warm() {}

// Thread prepares to sample a thread.
func (*Process) Thread(tid int) *Thread { return &Thread{} }

// Close releases the process's files.
func (*Process) Close() error { return nil }

// Sample takes one sample.
func (*Thread) Sample() (Sample, error) { return Sample{}, errors.ErrUnsupported }

// Close releases the thread's descriptors.
func (*Thread) Close() error { return nil }

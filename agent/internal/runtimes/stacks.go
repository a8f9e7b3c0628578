package runtimes

import (
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
)

// NewUnwinder returns an unwinder that reads the frames of every runtime.
func NewUnwinder() *unwind.Unwinder {
	var interpreters []unwind.Interpreter
	for _, runtime := range table {
		if interpreted, ok := runtime.(Interpreted); ok {
			interpreters = append(interpreters, interpreted.Interpreter())
		}
	}
	return unwind.New(interpreters...)
}

// Open prepares to sample the process. If it has no interpreter that can be found, its stacks are
// read as any native program's.
func (p *Process) Open(u *unwind.Unwinder) *unwind.Process {
	if _, ok := p.Runtime.(Interpreted); ok {
		return u.Open(p.PID, native.Epoll)
	}
	return u.Open(p.PID, p.Runtime)
}

// Of returns the runtime that reads a sample of a process that [Process.Open] has opened.
func Of(s *unwind.Sample) Runtime { return s.Language.(Runtime) }

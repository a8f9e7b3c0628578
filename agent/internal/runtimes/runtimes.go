// Package runtimes has the interface through which the agent asks a runtime about its programs,
// and the table of runtimes. All that is known of one runtime is in one of the folders here.
package runtimes

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python"
	"github.com/loopscope/loopscope/agent/internal/runtimes/redis"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

// Runtime is a kind of program. One value serves all its processes, concurrently.
type Runtime interface {
	Traits() *facts.Traits
	// Recognize reports whether a program is made of this runtime, whatever it is called, and
	// gives the runtime's version if it can.
	Recognize(*proc.Program) (version string, ok bool)
	// Name says what a person would call a process, and which script it runs.
	Name(*proc.Launch) proc.Names
	// PollsByHand reports whether a poller is the program's own and not the runtime's, so that its
	// loop will show no known frame.
	PollsByHand(p proc.Process, poller int) bool

	unwind.Language
	// Role says whether a frame that is not the user's only leads to the code that does the work.
	Role(instrument.Frame) facts.Role
	// RunsLoop reports whether a frame is a function that runs a loop.
	RunsLoop(instrument.Frame) bool
	// Locate finds the loops on a stack.
	Locate(*unwind.Sample) facts.Place
	// Interpret says what a thread is really doing, given what the kernel sees it do. A wait for a
	// pipe may be one for a child, and running may be collecting garbage.
	Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity
	// Callback returns a value that is the same for samples of one callback, and mostly differs between two.
	Callback(*unwind.Sample) uint64
}

// Interpreted is a runtime whose calls are not all in machine code.
type Interpreted interface {
	Interpreter() unwind.Interpreter
}

// Housekeeper is a runtime whose other threads than the main one are either workers, which run
// the user's code, or housekeeping, which is not shown.
type Housekeeper interface {
	// PollsLikeWorker tells the two apart by a loop's polls, where no stack can.
	PollsLikeWorker(polls, zeroPolls uint64) bool
}

// table has the runtimes in the order in which they are tried: a program that embeds another
// runtime comes before it.
var table = []Runtime{
	native.Go, native.Postgres, native.Nginx, redis.Runtime, node.Runtime, python.Uvloop, python.Asyncio, python.Runtime,
	native.Libuv, native.HAProxy, native.Memcached, native.Envoy,
}

// Process is a process with its name and its runtime.
type Process struct {
	// Identity lacks what belongs to one loop: Loop, TID and Thread.
	instrument.Identity
	Runtime Runtime
	// RunsTests says that its program is a test runner.
	RunsTests bool
}

// Identify reads a process, given the kernel's short name for it. What cannot be read is left out.
func Identify(p proc.Process, name string) *Process {
	program := p.OpenProgram()
	defer program.Close()
	who := &Process{Identity: p.Unread(name)}
	who.Executable = p.Executable()
	who.Runtime, who.RuntimeVersion = recognize(program)
	if who.Runtime == nil {
		var threads []string
		if who.Executable == "" { // a program can rename itself, but seldom renames all its threads
			threads = p.ThreadNames()
		}
		who.Runtime = named(p.ProgramName(), threads...)
	}
	who.Identity.Runtime = who.Runtime.Traits().Name
	launch := p.Launch()
	launch.Describe(&who.Identity, who.Runtime.Name(launch))
	if tester, ok := who.Runtime.(Tester); ok {
		who.RunsTests = tester.IsTestRunner(launch)
	}
	if !p.Running(who.Executable) { // all that may have been another's
		return Unread(p, name)
	}
	return who
}

// Unread returns what can be said of a process from its short name and those of its threads alone.
func Unread(p proc.Process, name string, threads ...string) *Process {
	who := &Process{Identity: p.Unread(name)}
	who.Runtime = named(who.Service, threads...)
	who.Identity.Runtime = who.Runtime.Traits().Name
	return who
}

func recognize(program *proc.Program) (Runtime, string) {
	for _, runtime := range table {
		if version, ok := runtime.Recognize(program); ok {
			return runtime, version
		}
	}
	return nil, ""
}

// named returns the runtime that a program's name gives away, or else one of its threads' does.
func named(program string, threads ...string) Runtime {
	for _, name := range append([]string{strings.TrimRight(program, "0123456789.")}, threads...) {
		for _, runtime := range table {
			if slices.Contains(runtime.Traits().Programs, name) {
				return runtime
			}
		}
	}
	return native.Epoll
}

// Advice returns the runtime's own advice on an event's cause. It returns nothing where more than
// the cause is known, since the general advice goes by that.
func (p *Process) Advice(e *instrument.Event) string {
	if e.Overload || e.IsChore() || e.ManyCallbacks && e.Cause == instrument.CauseCPU {
		return ""
	}
	return p.Runtime.Traits().Advice[e.Cause]
}

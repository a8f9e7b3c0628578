// Package facts has the terms in which a runtime describes itself and its stacks.
package facts

import (
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// Design is how a runtime uses epoll.
type Design int

// The designs.
const (
	// Unknown programs may be event loops. They raise events only when they are chosen.
	Unknown Design = iota
	// EventLoop runtimes give each poller one thread, which must keep coming back to it.
	EventLoop
	// SharedPoller runtimes pass one poller between their threads.
	SharedPoller
	// Blocking servers give each client a process, which waits in epoll but may be slow at will.
	Blocking
)

// Traits is what holds for every process of a runtime.
type Traits struct {
	Name string
	// Programs are the names that give the runtime away where its files do not, less any version.
	Programs []string
	// Script is nil unless its programs run scripts.
	Script *proc.ScriptSyntax

	Design Design
	// LoopsOnMainThread says that its main thread is a loop, however many others there are.
	LoopsOnMainThread bool
	// ShowsLoopFrame says that a running loop has a known frame on its stack, such as uv_run.
	ShowsLoopFrame bool
	// CallsBackFirst says that its loop can run callbacks before it first polls, and LoadsInLoop
	// that it can poll before start-up is over.
	CallsBackFirst, LoadsInLoop bool
	// IdleMetrics says that every blocking poll follows one with a zero timeout, in one iteration.
	IdleMetrics bool
	// Overhead is as in [instrument.Judge].
	Overhead int
	// MayEmbed says that its programs can have embedded loops.
	MayEmbed bool

	// Advice says what to do about a stall, for the causes on which it has more to say than
	// [instrument.Event.GeneralAdvice].
	Advice map[instrument.Cause]string
}

// Place says where a stack stands with respect to event loops.
type Place struct {
	// Known says that the stack is whole enough, and the runtime known enough, to trust the rest.
	Known bool
	// Loops counts the loops that are running on the stack: none for a thread that is starting up
	// or has left its loop, two for a nested one.
	Loops int
	// InEpoll says that the thread waits on some poller, and Polling that this is the innermost
	// loop's own wait, not a callback's.
	InEpoll, Polling bool
	// Park is zero unless the program has put the thread to sleep on purpose, as a pool does with an idle worker.
	Park probes.ParkMark
	// InCoroutine says that the loop has a stack of its own, as gevent's hub has. Its frame is then
	// missing from the stacks of the work that it switches to.
	InCoroutine bool
	// WaitsOn is the first argument of the syscall that the thread sleeps in, such as a poller's descriptor.
	WaitsOn uint64
	// Inheritable says that Loops comes from state which a forked child has a copy of.
	Inheritable bool
	// Housekeeping marks a loop that the runtime runs for itself, on which nobody waits.
	Housekeeping bool
	Stage
}

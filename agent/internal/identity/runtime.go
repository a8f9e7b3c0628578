package identity

import (
	"regexp"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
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

// Runtime is what the agent must know of a kind of program.
type Runtime struct {
	Name   string
	Design Design
	// Framed says that a running loop has a known frame on its stack, such as uv_run.
	Framed bool
	// IdleMetrics says that every blocking poll follows one with a zero timeout, in one iteration.
	IdleMetrics bool
	// EmptyTurn is the most CPU time that a turn without work takes, if more than in native code.
	EmptyTurn time.Duration
}

// The runtimes that are told apart by more than a name.
var (
	Node     = Runtime{Name: instrument.RuntimeNode, Design: EventLoop, Framed: true, IdleMetrics: true}
	Python   = Runtime{Name: "python", EmptyTurn: pythonEmptyTurn}
	Asyncio  = Runtime{Name: "python", Design: EventLoop, Framed: true, EmptyTurn: pythonEmptyTurn}
	Redis    = Runtime{Name: "redis", Design: EventLoop, Framed: true}
	Libuv    = Runtime{Name: "libuv", Design: EventLoop, Framed: true}
	Nginx    = Runtime{Name: "nginx", Design: EventLoop}
	Postgres = Runtime{Name: "postgres", Design: Blocking}
	Go       = Runtime{Name: "go", Design: SharedPoller}
	Epoll    = Runtime{Name: "epoll"}
)

const pythonEmptyTurn = 40 * time.Microsecond

var runtimeNames = map[string]Runtime{
	"node": Node, "nodejs": Node, "python": Python, "redis-server": Redis, "valkey-server": Redis,
	"nginx": Nginx, "postgres": Postgres, "postmaster": Postgres,
	"haproxy":   {Name: "haproxy", Design: EventLoop},
	"memcached": {Name: "memcached", Design: EventLoop},
	"envoy":     {Name: "envoy", Design: EventLoop},
}

// runtimeNamed goes by a program's name alone.
func runtimeNamed(name string) Runtime {
	if runtime, ok := runtimeNames[strings.TrimRight(firstWord(name), "0123456789.")]; ok {
		return runtime
	}
	return Epoll
}

var (
	// runtimeLibrary matches a mapping of a library that holds a whole runtime.
	runtimeLibrary = regexp.MustCompile(`(?m)^(\S+) r-xp .* (/.*/lib(?:node|python3[.0-9a-z]*)\.so[.0-9]*)(?: \(deleted\))?$`)
	asyncioModule  = regexp.MustCompile(`/(_asyncio|uvloop/loop)\.[^/\n]*so`)
)

// detectRuntime goes by what the program is made of, so that a renamed one is still known.
func detectRuntime(pid int, executable, name string) (Runtime, string) {
	program := examine(procPath(pid, "exe"))
	if program.runtime == Go {
		return Go, program.version
	}

	maps := readProc(pid, "maps")
	if strings.Contains(maps, "/libnode.so") || strings.Contains(maps, "/libpython3") {
		if match := runtimeLibrary.FindStringSubmatch(maps); match != nil && program.runtime != Postgres && program.runtime != Nginx {
			if library := examine(procPath(pid, "root"+match[2])); library.runtime != Epoll {
				program = library
			}
		}
	}
	switch program.runtime {
	case Python:
		if asyncioModule.MatchString(maps) {
			program.runtime = Asyncio
		}
	case Epoll:
		if program.runtime = runtimeNamed(executable[strings.LastIndex(executable, "/")+1:]); executable == "" {
			program.runtime = runtimeNamed(name)
		}
	}
	return program.runtime, program.version
}

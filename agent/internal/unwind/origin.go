package unwind

import (
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/python/cpython"
	"github.com/loopscope/loopscope/instrument"
)

// Source is whose code a frame runs.
type Source int

// From the least likely to be at fault to the most.
const (
	// Platform is a runtime, its standard library or the system's.
	Platform Source = iota
	// Dependency is an installed package.
	Dependency
	// Own is the user's own code.
	Own
)

func isDependency(file string) bool {
	return contains(file, "/node_modules/", "/site-packages/", "/dist-packages/", "/.cargo/registry/", "/.cargo/git/", "/pkg/mod/", "/.yarn/")
}

func isPlatform(file string) bool {
	return hasPrefix(file, "node:", "<frozen ", "evalmachine.", "/rustc/", "/usr/include/", "/usr/local/include/", "/usr/local/go/", "/usr/lib/go", "/usr/lib/gcc/") ||
		contains(file, "/lib/python3.", "/lib64/python3.", "/include/c++/")
}

// Origin judges a frame by its file and its name. It does not tell a native program's libraries
// from its executable; [instrument.Frame.User] does.
func Origin(f instrument.Frame) Source {
	switch {
	case isDependency(f.File) || isDependency(f.Module):
		return Dependency
	case isPlatform(f.File) || isPlatform(f.Module) || f.File == "" && f.Module == "":
		return Platform
	case f.Module != "" && hasPrefix(f.Function,
		"uv_", "_start", "__", "std::", "core::", "alloc::", "tokio::", "mio::", "<std::", "<core::", "<alloc::", "<tokio::",
		"runtime.", "syscall.", "internal/"):
		return Platform
	}
	return Own
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func contains(s string, parts ...string) bool {
	return s != "" && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// isAddon reports whether a file is native code that the user built for an interpreter.
func isAddon(file string) bool {
	return (path.Ext(file) == ".node" || strings.Contains(path.Base(file), ".cpython-")) &&
		Origin(instrument.Frame{Module: file}) == Own
}

// dispatch digests which objects an interpreter's loop is calling back. It is told of frames from
// the innermost outwards.
type dispatch struct{ digest uint64 }

// javaScript keeps the receivers of Node's frames and of the user's outermost: a timer, a socket.
func (d *dispatch) javaScript(frame instrument.Frame, receiver uint64) {
	if Origin(frame) != Platform {
		d.digest = 0
	}
	d.digest = mix(d.digest, receiver)
}

// python keeps the handle that asyncio runs, or else the outermost coroutine.
func (d *dispatch) python(frame instrument.Frame, call *cpython.Frame) {
	if frame.Function == "Handle._run" {
		d.digest = mix(0, call.Self)
	} else if call.Coroutine != 0 {
		d.digest = mix(0, call.Coroutine)
	}
}

package instrument

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Frame is one call in a stack.
type Frame struct {
	// Function is the function's name, or file+offset where it has none.
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	// StartLine is where the function begins, which tells it from others of its name in its file.
	StartLine int `json:"start_line,omitempty"`
	// CodeID is a digest of a nameless function's code. It stays the same when the function moves.
	CodeID string `json:"code_id,omitempty"`
	// Package is the installed package that the code belongs to, such as bcryptjs.
	Package string `json:"package,omitempty"`
	// Module and BuildID name the binary of a native frame.
	Module  string `json:"module,omitempty"`
	BuildID string `json:"build_id,omitempty"`
	// Inlined says that the compiler put a native function's code in its caller.
	Inlined bool `json:"inlined,omitempty"`
	// User marks a frame that may be blamed: the user's own code, or in a stack with none of that,
	// a package's, or else the standard library's.
	User bool `json:"user,omitempty"`
}

// Callee returns what the frames of all calls of one function have in common.
func (f Frame) Callee() Frame {
	f.Line, f.User, f.Inlined = 0, false, false
	return f
}

// String returns the frame as "loadSettings at config.js:41".
func (f Frame) String() string {
	switch {
	case f.File == "":
		return f.Function
	case f.Line == 0:
		return f.Function + " in " + shortName(f.File)
	}
	return fmt.Sprintf("%s at %s:%d", f.Function, shortName(f.File), f.Line)
}

// vague matches the names of files and folders that say nothing of what is in them, such as
// index.js, a framework's page.tsx, and the [id] of a route.
var vague = regexp.MustCompile(`^((index|page|route|layout|default|mod|__init__|__main__|\+[\w.]+)\.\w+|dist|build|src|lib|\[.*\]|\(.*\))$`)

// shortName returns a file's name, with as many of its folders as it takes to say something.
func shortName(file string) string {
	const mostParts = 4
	if strings.HasPrefix(file, "node:") {
		return file
	}
	parts := strings.Split(strings.TrimPrefix(file, "/"), "/")
	first := len(parts) - 1
	for first > max(len(parts)-mostParts, 0) && vague.MatchString(parts[first]) {
		first--
	}
	return strings.Join(parts[first:], "/")
}

// Sample is a stack, innermost first, with how many times it was seen and the time that those stand for.
type Sample struct {
	Stack []Frame `json:"stack"`
	Count int     `json:"count"`
	MS    float64 `json:"ms,omitempty"`
}

// Suspect returns the innermost frame of a stack that may be blamed, or nil.
func Suspect(stack []Frame) *Frame {
	if i := slices.IndexFunc(stack, func(f Frame) bool { return f.User }); i >= 0 {
		return &stack[i]
	}
	return nil
}

// Library returns the package in which a stack's time goes: that of its [Suspect], or else the
// one that the suspect called. It returns nothing if there is none.
func Library(stack []Frame) (name string) {
	for _, f := range stack {
		name = cmp.Or(f.Package, name)
		if f.User {
			return name
		}
	}
	return ""
}

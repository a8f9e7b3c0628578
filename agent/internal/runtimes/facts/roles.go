package facts

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

// Role is what a function of a framework or a runtime does for the code that runs under it.
// Most have none.
type Role int

const (
	// NoRole is that of a function that does work for its caller.
	NoRole Role = iota
	// Builtin is that of a function of the standard library that is in machine code.
	Builtin
	// Dispatches is that of the loop's own machinery, which calls one callback after another.
	Dispatches
	// Routes is that of a function that takes a request towards its handler. All the code outside
	// it only passes the request on.
	Routes
	// Continues is that of the function that a hook calls when it is done. The hook only passes
	// the request or its answer on, but code further out may be a handler that is sending the answer.
	Continues
	// Loads is that of a module loader. All that it calls is part of the loading, a module's top level too.
	Loads
	// Transforms is that of code that compiles modules. It may also call the user's code, which is then not loading.
	Transforms
	// RunsTests is that of a test runner, or of the package manager that starts one.
	RunsTests
)

// Roles is a table of functions, in which the first row that fits a frame counts.
type Roles []struct {
	Role Role
	// Package is empty for the standard library, or else a package's name or [AnyPackage].
	Package string
	// The file's path must contain one of Files, and the function's name end in one of Functions.
	// An empty list fits all.
	Files, Functions []string
}

// AnyPackage fits the frames of all packages.
const AnyPackage = "*"

// Of returns a frame's role. A frame of the user's is taken for one of the standard library.
func (table Roles) Of(f instrument.Frame) Role {
	for _, row := range table {
		inPackage := row.Package == f.Package || row.Package == AnyPackage && f.Package != ""
		if inPackage && fits(f.File, row.Files, strings.Contains) && fits(f.Function, row.Functions, strings.HasSuffix) {
			return row.Role
		}
	}
	return NoRole
}

func fits(name string, parts []string, has func(name, part string) bool) bool {
	return len(parts) == 0 || slices.ContainsFunc(parts, func(part string) bool { return has(name, part) })
}

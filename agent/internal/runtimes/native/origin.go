package native

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// MayBeOwn is true of the executable alone.
func (*Runtime) MayBeOwn(m *unwind.Module) bool { return m.Main }

// Origin knows the folders and the names of C's, C++'s, Rust's and Go's libraries.
func (r *Runtime) Origin(f instrument.Frame) unwind.Origin {
	switch {
	case r.Package(f) != "":
		return unwind.Dependency
	case f.File == "" && f.Module == "",
		IsUnder(f, "/include/c++/", goToolchain+"@"),
		HasPrefix(f.File, "/rustc/", "/usr/include/", "/usr/local/include/", "/usr/local/go/", "/usr/lib/go", "/usr/lib/gcc/"),
		f.Module != "" && HasPrefix(f.Function, libraryFunctions...):
		return unwind.Platform
	}
	return unwind.Own
}

var libraryFunctions = []string{
	"uv_", "_start", "__", "std::", "core::", "alloc::", "tokio::", "mio::", "<std::", "<core::", "<alloc::", "<tokio::",
	"runtime.", "syscall.", "internal/",
}

// Package knows Rust's crates and Go's modules, by the source file of a machine frame.
func (*Runtime) Package(f instrument.Frame) string {
	if f.Module == "" {
		return ""
	}
	return cmp.Or(crate(f.File), goModule(f.File))
}

// Role is none: machine code is not known that well.
func (*Runtime) Role(instrument.Frame) facts.Role { return facts.NoRole }

// crate reads a path under Cargo's home, which has registry/src/INDEX/NAME-VERSION and
// git/checkouts/NAME-HASH, or under a distribution's, which has registry/NAME-VERSION.
func crate(file string) string {
	_, rest, found := strings.Cut(file, "cargo/registry/")
	if !found {
		_, rest, _ = strings.Cut(file, "cargo/git/checkouts/")
	}
	if index, ok := strings.CutPrefix(rest, "src/"); ok {
		_, rest, _ = strings.Cut(index, "/")
	}
	folder, _, _ := strings.Cut(rest, "/")
	folder, _, _ = strings.Cut(folder, ".") // a version may have dashes too, but only after its dots
	return folder[:max(strings.LastIndexByte(folder, '-'), 0)]
}

// goToolchain is the module in which Go downloads its own standard library.
const goToolchain = "golang.org/toolchain"

// goModule reads MODULE@VERSION in the module cache, or at the start of a path that -trimpath has made.
func goModule(file string) string {
	if _, cached, found := strings.Cut(file, "/pkg/mod/"); found {
		file = cached
	}
	module, _, found := strings.Cut(file, "@v")
	if !found || !strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, ".s") {
		return ""
	}
	if strings.HasPrefix(module, "/") || module == goToolchain {
		return ""
	}
	// The cache writes a capital as "!" and the small letter.
	capital := false
	return strings.Map(func(r rune) rune {
		if capital {
			r = unicode.ToUpper(r)
		}
		capital = r == '!'
		if capital {
			return -1
		}
		return r
	}, module)
}

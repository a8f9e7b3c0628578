package object

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ianlancetaylor/demangle"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// Site is what a file says about one address in its code.
type Site struct {
	// Row is nil if the address has no unwind rules.
	Row *cfi.Row
	// Symbol is the linker's name for the function and Function a person's. Both may be empty.
	Symbol, Function string
	// Calls gives the source lines, innermost inlined function first, or none.
	Calls func() []Call
}

// Call is a line in a function.
type Call struct {
	Function, File string
	Line           int
}

// Site describes an address. For a return address, ask about the byte before it.
func (f *File) Site(addr uint64) *Site {
	f.used.Store(time.Now().UnixNano())
	if site, ok := f.sites.Get(addr); ok {
		return site
	}
	site := &Site{Calls: sync.OnceValue(func() []Call { return f.calls(addr) })}
	site.Row, _ = f.rules().Row(addr) // the walk says so if it cannot go on
	if symbol, ok := f.SymbolAt(addr); ok {
		site.Symbol, site.Function = symbol.Name, readable(symbol.Name)
	}
	f.sites.Add(addr, site)
	return site
}

// clone matches what compilers add to the name of a function that they split or specialize.
var clone = regexp.MustCompile(`(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|abi0)(\.\d+)?)+$`)

const maxNameBits = 9

func readable(symbol string) string {
	name := clone.ReplaceAllString(symbol, "")
	_ = guard(func() error { // a name that cannot be demangled is shown as it is
		name = demangle.Filter(name, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(maxNameBits))
		return nil
	})
	return clean(name)
}

func clean(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), 1<<maxNameBits)], "\uFFFD")
}

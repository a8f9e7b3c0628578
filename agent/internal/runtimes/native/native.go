// Package native is what is known of programs in machine code. Every other runtime embeds its
// [Runtime], and answers differently only where it knows better.
package native

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// Runtime is a kind of program that is known by a symbol or by its name.
type Runtime struct {
	Facts facts.Traits
	// Symbol is exported by its executable, and VersionText comes before its version there.
	Symbol, VersionText string
	// LoopFunctions and Dispatchers are its own, beside those of the common libraries.
	LoopFunctions map[string]int
	Dispatchers   []string
}

// The native runtimes that have no folder of their own. Epoll is any program that is none of the others.
var (
	Epoll = &Runtime{Facts: facts.Traits{Name: "epoll"}}
	Libuv = &Runtime{Facts: facts.Traits{Name: "libuv", Design: facts.EventLoop, ShowsLoopFrame: true, CallsBackFirst: true}, Symbol: "uv_run"}
	Nginx = &Runtime{
		Facts:  facts.Traits{Name: "nginx", Programs: []string{"nginx"}, Design: facts.EventLoop},
		Symbol: "ngx_process_events_and_timers", VersionText: "nginx/",
		LoopFunctions: map[string]int{"ngx_worker_process_cycle": 2, "ngx_single_process_cycle": 2},
		Dispatchers:   []string{"ngx_process_events_and_timers", "ngx_epoll_process_events", "ngx_event_process_posted"},
	}
	Postgres = &Runtime{
		Facts:  facts.Traits{Name: "postgres", Programs: []string{"postgres", "postmaster"}, Design: facts.Blocking},
		Symbol: "PostmasterMain", VersionText: "PostgreSQL ",
	}
	HAProxy, Memcached, Envoy = named("haproxy"), named("memcached"), named("envoy")
)

func named(name string) *Runtime {
	return &Runtime{Facts: facts.Traits{Name: name, Programs: []string{name}, Design: facts.EventLoop}}
}

// Traits returns the runtime's Facts.
func (r *Runtime) Traits() *facts.Traits { return &r.Facts }

// Recognize goes by the executable's symbols.
func (r *Runtime) Recognize(p *proc.Program) (version string, ok bool) {
	if r.Symbol == "" || !p.Main.Exports(r.Symbol) {
		return "", false
	}
	if r.VersionText != "" {
		version = p.Main.VersionAfter(r.VersionText)
	}
	return version, true
}

// Name has nothing to add to the name that the program was started by.
func (*Runtime) Name(*proc.Launch) proc.Names { return proc.Names{} }

// IsUnder reports whether a frame's file or module has one of the folders in its path.
func IsUnder(f instrument.Frame, folders ...string) bool {
	return contains(f.File, folders...) || contains(f.Module, folders...)
}

// HasPrefix reports whether s has one of the prefixes.
func HasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// HasSymbol reports whether some frame's symbol has one of the parts.
func HasSymbol(frames []unwind.NativeFrame, parts ...string) bool {
	return slices.ContainsFunc(frames, func(f unwind.NativeFrame) bool { return contains(f.Symbol, parts...) })
}

func contains(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

package node

import (
	"cmp"
	"path"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

func (r *runtime) Origin(f instrument.Frame) unwind.Origin {
	switch {
	case native.HasPrefix(f.File, "node:", "evalmachine."):
		return unwind.Platform
	case r.Package(f) != "":
		return unwind.Dependency
	}
	return r.Runtime.Origin(f)
}

// MayBeOwn is true of an addon that is no package's.
func (r *runtime) MayBeOwn(m *unwind.Module) bool {
	return path.Ext(m.Path) == ".node" && r.Origin(instrument.Frame{Module: m.Path}) == unwind.Own
}

// Package keeps the one that a frame has from [mappedPackage].
func (r *runtime) Package(f instrument.Frame) string {
	switch {
	case f.Package != "":
		return f.Package
	case f.Module == "":
		return packageOf(f.File)
	}
	// Node.js itself may be installed as a package, but has no extension.
	if path.Ext(f.Module) == "" {
		return ""
	}
	return cmp.Or(packageOf(f.Module), packageOf(f.File), r.Runtime.Package(f))
}

// mappedPackage returns the package of a source, where it takes the script that was made from it to tell.
func mappedPackage(script, source string) string {
	// The map of a package's script names files that were elsewhere when it was built. In .cache
	// are the user's files, as tools have compiled them.
	if name := packageOf(script); name != "" && !strings.Contains(script, "/node_modules/.cache/") {
		return filename.Clean(name)
	}
	// In a build of Next.js with webpack, the user's files are under "./". Next's own keep the paths that
	// they had in its maps, and the code that it generates for a route has no path.
	builtByNext := native.IsUnder(instrument.Frame{File: script}, "/server/app/", "/server/pages/", "/server/chunks/")
	notUsers := strings.Contains(source, "/../src/") || strings.HasSuffix(source, "/")
	if builtByNext && notUsers && strings.HasPrefix(source, "webpack://") {
		return cmp.Or(packageOf(source), "next")
	}
	return ""
}

// toolFiles has parts of the names under which tools put code of their own outside node_modules.
// Each such name must pass the first test in packageOf.
var toolFiles = []struct{ part, name string }{
	{"webpack://next/", "next"},
	{"/node_modules_next_", "next"}, // a chunk of Turbopack's
	{"/external commonjs", "webpack"},
	{"/webpack/bootstrap", "webpack"},
	{"/webpack/runtime/", "webpack"},
	{"/webpack-runtime.js", "webpack"},
	{"[turbopack]", "turbopack"},
	{"/.yarn/releases/", "yarn"},
	{"/.yarn/plugins/", "yarn"},
	{"/.pnp.", "yarn"},
}

// packageOf returns the package that a path or a bundler's URL lies in, or nothing. The stores of
// pnpm and the archives of Yarn have a node_modules inside, so the last one counts.
func packageOf(file string) string {
	const folder = "node_modules/"
	// Every frame comes here, so the user's files are let off with three searches.
	if !strings.Contains(file, "node_modules") && !strings.Contains(file, "pack") && !strings.Contains(file, "/.") {
		return ""
	}
	at := strings.LastIndex(file, folder)
	if at < 0 || at > 0 && file[at-1] != '/' {
		for _, tool := range toolFiles {
			if strings.Contains(file, tool.part) {
				return tool.name
			}
		}
		return ""
	}
	inside := file[at+len(folder):]
	name, rest, _ := strings.Cut(inside, "/")
	if strings.HasPrefix(name, "@") && rest != "" {
		scoped, _, _ := strings.Cut(rest, "/")
		return inside[:len(name)+len("/")+len(scoped)]
	}
	return strings.TrimPrefix(name, ".") // what a package generates, as in .prisma
}

func (*runtime) Role(f instrument.Frame) facts.Role {
	// HandleApiCall only leads to Node's own C++.
	if name, ok := strings.CutPrefix(f.Function, "v8::internal::Builtin_"); ok && !strings.HasPrefix(name, "HandleApi") {
		return facts.Builtin
	}
	return cmp.Or(roles.Of(f), choreRoles.Of(f))
}

var roles = facts.Roles{
	{Role: facts.Dispatches, Files: []string{
		"node:internal/timers", "node:internal/process/task_queues", "node:events", "node:internal/event_target", "node:domain",
		"async_hooks", "node:internal/async_", "node:diagnostics_channel", "node:internal/per_context/", "node:internal/stream",
		"node:internal/priority_queue", "node:internal/linkedlist", "node:internal/fixed_queue",
	}},
	// Express 5 has its router in a package of its own.
	{Role: facts.Routes, Package: "router", Functions: []string{"next", "handle", "handleRequest"}},
	{Role: facts.Routes, Package: "express", Files: []string{"/router/"}, Functions: []string{"next", "handle"}},
	{Role: facts.Routes, Package: "connect", Functions: []string{"next", "handle", "call"}},
	{Role: facts.Routes, Package: "koa-compose"},
	{Role: facts.Routes, Package: "hono", Files: []string{"/compose."}},
	{Role: facts.Routes, Package: "fastify", Files: []string{"/handleRequest.js", "/handle-request.js"}},
	{Role: facts.Continues, Package: "fastify", Files: []string{"/hooks.js"}, Functions: []string{"next"}},
	{Role: facts.Continues, Package: "@fastify/middie", Functions: []string{"done"}},
	// A custom server hands each request to Next.js.
	{Role: facts.Routes, Package: "next", Functions: []string{"handleRequest", "handleRequestImpl"}},
}

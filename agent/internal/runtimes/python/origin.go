package python

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

func (r *runtime) Origin(f instrument.Frame) unwind.Origin {
	switch {
	case r.Package(f) != "":
		return unwind.Dependency
	case native.IsUnder(f, "/lib/python3.", "/lib64/python3."), strings.HasPrefix(f.File, "<frozen "):
		return unwind.Platform
	}
	return r.Runtime.Origin(f)
}

// MayBeOwn is true of an extension that is neither a package's nor the standard library's.
func (r *runtime) MayBeOwn(m *unwind.Module) bool {
	return strings.Contains(path.Base(m.Path), ".cpython-") && r.Origin(instrument.Frame{Module: m.Path}) == unwind.Own
}

// Package returns the name by which a package is imported.
func (r *runtime) Package(f instrument.Frame) string {
	return cmp.Or(packageOf(f.Module), packageOf(f.File), r.Runtime.Package(f))
}

// namespaces are folders that unrelated packages share.
var namespaces = []string{"google", "azure", "zope"}

// packageOf returns the package that a path lies in, or nothing.
func packageOf(file string) string {
	const site, dist = "/site-packages/", "/dist-packages/"
	at := max(strings.LastIndex(file, site), strings.LastIndex(file, dist))
	if at < 0 {
		return ""
	}
	name, rest, _ := strings.Cut(file[at+len(site):], "/")
	if slices.Contains(namespaces, name) {
		return name + "." + importName(rest)
	}
	return importName(name)
}

// importName returns the name that begins six.py, numpy.libs, ujson.cpython-312.so or yarl-1.9.egg.
func importName(entry string) string {
	if end := strings.IndexAny(entry, "./-"); end > 0 {
		return entry[:end]
	}
	return entry
}

func (*runtime) Role(f instrument.Frame) facts.Role { return cmp.Or(roles.Of(f), choreRoles.Of(f)) }

var roles = facts.Roles{
	{Role: facts.Dispatches, Files: []string{
		"/asyncio/base_events.py", "/asyncio/events.py", "/asyncio/runners.py", "/asyncio/tasks.py", "/asyncio/futures.py", "/selectors.py",
	}},
	{Role: facts.Dispatches, Package: "uvloop"},
	{Role: facts.Routes, Package: "starlette", Functions: []string{
		"Starlette.__call__", "Middleware.__call__", "Router.__call__", "Route.handle", "Mount.handle", ".call_next", "request_response.<locals>.app",
	}},
	// A middleware that wraps ASGI's send calls that of the next one out.
	{Role: facts.Continues, Package: "starlette", Functions: []string{".send_with_compression", ".send_with_gzip", "Middleware.send", "._send", ".sender"}},
	{Role: facts.Routes, Package: "fastapi", Functions: []string{"FastAPI.__call__", "Middleware.__call__", "get_request_handler.<locals>.app"}},
	{Role: facts.Routes, Package: "django", Files: []string{"/core/handlers/"}, Functions: []string{
		"Handler.__call__", "convert_exception_to_response.<locals>.inner", "._get_response", "._get_response_async",
	}},
	{Role: facts.Routes, Package: "aiohttp", Files: []string{"/web_"}, Functions: []string{"._handle", "View._iter", ".impl", ".handler_wrapper"}},
	{Role: facts.Continues, Package: facts.AnyPackage, Functions: []string{"Middleware.__call__"}},
}

package runtimes

import (
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

func TestPackage(t *testing.T) {
	const site, program = "/venv/lib/python3.12/site-packages/", "/app/server"
	for runtime, frames := range map[Runtime]map[instrument.Frame]string{
		node.Runtime: {
			{File: "/app/node_modules/a/node_modules/b/lib/x.js"}:                      "b",
			{File: "/app/node_modules/@nestjs/core/router.js"}:                         "@nestjs/core",
			{File: "/app/node_modules/.pnpm/@a+b@1.0.0/node_modules/@a/b/x.js"}:        "@a/b",
			{File: "/app/.yarn/cache/ajv-npm-8.1.0-ab.zip/node_modules/ajv/x.js"}:      "ajv",
			{File: "/app/.yarn/__virtual__/cart-virtual-ab/1/packages/cart/x.js"}:      "",
			{File: "/app/node_modules/.prisma/client/index.js"}:                        "prisma",
			{File: "node_modules/a/x.js"}:                                              "a",
			{File: "webpack:///./node_modules/a/x.js"}:                                 "a",
			{File: "webpack://next/./src/server/render.ts"}:                            "next",
			{File: "webpack://shop/webpack/bootstrap"}:                                 "webpack",
			{File: `webpack:///external commonjs "pg"`}:                                "webpack",
			{File: "/app/.pnp.cjs"}:                                                    "yarn",
			{File: "webpack://shop/./app/page.tsx"}:                                    "",
			{File: "turbopack:///[project]/node_modules/a/x.js"}:                       "a",
			{File: "turbopack:///[project]/app/page.tsx"}:                              "",
			{File: "/app/.next/server/chunks/[turbopack]_runtime.js"}:                  "turbopack",
			{File: "/app/.next/server/chunks/ssr/node_modules_next_dist_1a._.js"}:      "next",
			{Module: "/app/node_modules/@img/sharp-linux-x64/lib/sharp.node"}:          "@img/sharp-linux-x64",
			{Module: "/app/node_modules/node/bin/node"}:                                "",
			{Module: "/app/a.node", File: "/.cargo/registry/src/i-6f/neon-1.0.0/l.rs"}: "neon",
		},
		python.Asyncio: {
			{File: site + "fastapi/encoders.py"}:                     "fastapi",
			{File: site + "google/protobuf/message.py"}:              "google.protobuf",
			{File: "/usr/lib/python3/dist-packages/six.py"}:          "six",
			{Module: site + "ujson.cpython-312-x86_64-linux-gnu.so"}: "ujson",
			{Module: site + "numpy.libs/libopenblas.so"}:             "numpy",
			{File: "/usr/lib/python3.12/json/decoder.py"}:            "",
		},
		native.Epoll: {
			{Module: program, File: "/usr/local/cargo/registry/src/index-6f/sha-1-0.10.0-rc.1/src/lib.rs"}: "sha-1",
			{Module: program, File: "/usr/share/cargo/registry/serde_json-1.0.87/src/de.rs"}:               "serde_json",
			{Module: program, File: "/root/.cargo/git/checkouts/my-crate-0a1b2c/9f8e/src/lib.rs"}:          "my-crate",
			{Module: program, File: "/go/pkg/mod/example.com/!big!co/toml/v2@v2.1.0/lex/lex.go"}:           "example.com/BigCo/toml/v2",
			{Module: program, File: "example.com/yaml@v1.0.0/decode.go"}:                                   "example.com/yaml",
			{Module: program, File: "/go/pkg/mod/golang.org/toolchain@v0.0.1-go1.25/src/sort/sort.go"}:     "",
			{Module: program, File: "/builds/shop@v2/main.go"}:                                             "",
		},
	} {
		for frame, want := range frames {
			if got := runtime.Package(frame); got != want || (runtime.Origin(frame) == unwind.Dependency) != (want != "") {
				t.Errorf("%s%s is of %q with origin %d, want %q", frame.Module, frame.File, got, runtime.Origin(frame), want)
			}
		}
	}
}

// suspect returns the function to blame in a stack of calls, innermost first. A call is a function
// of the user's, or "function file". In a file, "+" stands for the folder of packages and "~" for the standard library's.
func suspect(runtime Runtime, calls string) string {
	folders := strings.NewReplacer("+", "/node_modules/", "~", "node:")
	if runtime != node.Runtime {
		folders = strings.NewReplacer("+", "/site-packages/", "~", "/lib/python3.12/")
	}
	s := &unwind.Sample{Language: runtime, HasInterpreter: true}
	for call := range strings.SplitSeq(calls, ", ") {
		function, file, _ := strings.Cut(call+" /app/own", " ")
		f := instrument.Frame{Function: function, File: folders.Replace(strings.Fields(file)[0])}
		if strings.Contains(function, "::") {
			f.File, f.Module = "", "/bin/node"
		}
		f.Package, f.User = runtime.Package(f), f.Module == "" && runtime.Origin(f) == unwind.Own
		s.Frames = append(s.Frames, f)
	}
	if f := instrument.Suspect(Suspects(s)); f != nil {
		return f.Function
	}
	return ""
}

func TestSuspectInNode(t *testing.T) {
	const (
		express = "handleRequest +router/lib/layer.js, next +router/index.js, run ~async_hooks, middleware, next +router/index.js"
		hook    = "next +fastify/lib/hooks.js, hook, next +fastify/lib/hooks.js"
	)
	for calls, want := range map[string]string{
		"parse +qs/lib/parse.js, " + express:                                            "parse",
		"json +express/lib/response.js, handler, " + express:                            "handler",
		"exec ~url, " + express:                                                         "handleRequest",
		"parse +qs/lib/parse.js, next +express/lib/router/index.js, middleware":         "parse",
		"parse +qs/lib/parse.js, call +connect/index.js, middleware":                    "parse",
		"parse +qs/lib/parse.js, dispatch +koa-compose/index.js, middleware":            "parse",
		"next +csv/cursor.js, readRows, " + express:                                     "readRows",
		"serialize +fastify/lib/reply.js, " + hook:                                      "serialize",
		"serialize +fastify/lib/reply.js, " + hook + ", send +fastify/lib/reply.js, me": "me",
		"pbkdf2Sync ~internal/crypto/pbkdf2, listOnTimeout ~internal/timers":            "pbkdf2Sync",
		"v8::internal::JsonParser, v8::internal::Builtin_JsonParse":                     "v8::internal::Builtin_JsonParse",
		"emit ~events, listOnTimeout ~internal/timers":                                  "",
		"shift ~internal/priority_queue, processTimers ~internal/timers":                "",
	} {
		if got := suspect(node.Runtime, calls); got != want {
			t.Errorf("%s: got %q, want %q", calls, got, want)
		}
	}
}

func TestSuspectInPython(t *testing.T) {
	const (
		asgi = "Router.__call__ +starlette/routing.py, Tracer.__call__ +apm/asgi.py, RequestId.__call__"
		loop = "Handle._run ~asyncio/events.py, BaseEventLoop.run_forever ~asyncio/base_events.py, <module>"
	)
	for calls, want := range map[string]string{
		"encode +fastapi/encoders.py, " + asgi:                                                                     "encode",
		"Module.__call__ +torch/module.py, predict, " + asgi:                                                       "predict",
		"JSONResponse.render +starlette/responses.py, handler, " + asgi:                                            "handler",
		"BrotliMiddleware.__call__ +brotli_asgi/x.py, RequestId.__call__":                                          "BrotliMiddleware.__call__",
		"GZipResponder.send_with_compression +starlette/middleware/gzip.py, send, " + asgi:                         "GZipResponder.send_with_compression",
		"resolve +django/urls/resolvers.py, BaseHandler._get_response_async +django/core/handlers/base.py, timing": "resolve",
		"ASGIRequest._get_post +django/core/handlers/asgi.py, view":                                                "view",
		"listdir ~pathlib.py, StaticResource._handle +aiohttp/web_urldispatcher.py, timing":                        "StaticResource._handle",
		"Popen._wait ~subprocess.py, Popen.wait ~subprocess.py, " + loop:                                           "Popen.wait",
		loop: "",
	} {
		if got := suspect(python.Asyncio, calls); got != want {
			t.Errorf("%s: got %q, want %q", calls, got, want)
		}
	}
}

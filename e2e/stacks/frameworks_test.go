package stacks

import (
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// admitFrameworks runs the copy of testdata/services that scripts/setup has installed and built.
func admitFrameworks(t *testing.T, bundler string) *patient {
	t.Helper()
	script := rig.Tool(t, "services/frameworks.cjs")
	return admit(t, script, "BUNDLER="+bundler, "NODE_ENV=production", "NEXT_TELEMETRY_DISABLED=1", rig.Tool(t, "node22/bin/node"), script)
}

// request returns the stall of one request, and not that of loading the modules which serve it.
func (p *patient) request(t *testing.T, name string) instrument.Event {
	t.Helper()
	earlier := p.Report().Latest(instrument.Stall)
	p.stall(t, name, length)
	return p.AwaitEvent("the wait in "+name, func(e instrument.Event) bool {
		isNew := !slices.ContainsFunc(earlier, func(old instrument.Event) bool { return old.ID == e.ID })
		return isNew && e.State == instrument.Ended && e.Breakdown[lock]+e.Breakdown[sleep] > length/2
	})
}

// expectPackage checks that a stall is put down to a package, with code of the user's further out.
func (p *patient) expectPackage(t *testing.T, e instrument.Event, name string) {
	t.Helper()
	passedOn := slices.ContainsFunc(e.Stack, func(f instrument.Frame) bool { return f.File == p.source })
	if got := e.Culprit(); got == nil || got.Package != name || !strings.Contains(e.Summary, name+" (") || !passedOn {
		t.Errorf("%q, want it to blame %s; the stack is %v", e.Summary, name, e.Stack)
	}
}

func TestMiddlewareInNode(t *testing.T) {
	p := admitFrameworks(t, "")
	for framework, name := range map[string]string{"express": "router", "connect": "connect", "koa": "koa-compose", "fastify": "fastify"} {
		p.expectPackage(t, p.request(t, framework+"/passed"), name)
	}
	for name, says := range map[string]string{
		"express/checkToken": "lock, called from", "express/listOrders": "in express, called from", "fastify/sendOrders": "in fastify, called from",
	} {
		_, function, _ := strings.Cut(name, "/")
		e := p.request(t, name)
		if p.check(t, e, diagnosis{function: function, cause: lock}); !strings.Contains(e.Summary, says) {
			t.Errorf("%q does not say %q", e.Summary, says)
		}
	}
}

func TestMiddlewareInFastAPI(t *testing.T) {
	p := admit(t, source("asgi.py"), rig.Tool(t, "fastapi/bin/python"), source("asgi.py"))
	p.expectPackage(t, p.request(t, "/passed"), "fastapi")
	p.check(t, p.request(t, "/middleware"), diagnosis{function: "RequestId.__call__", cause: sleep})
}

func TestNextProductionBuild(t *testing.T) {
	const route = "/app/api/orders/route.js"
	for _, bundler := range []string{"turbopack", "webpack"} {
		t.Run(bundler, func(t *testing.T) {
			e := admitFrameworks(t, bundler).request(t, "next/api/orders")
			if !strings.HasSuffix(e.Summary, "called from priceOrders at orders/route.js:3") {
				t.Fatalf("%q (%s); the stack is %v", e.Summary, e.StackNote, e.Stack)
			}
			var starts []int
			for _, f := range e.Stack {
				if f.User && !strings.HasSuffix(f.File, route) {
					t.Errorf("%s is taken for the user's", f.File)
				} else if f.User {
					starts = append(starts, f.StartLine)
				}
			}
			if !slices.Equal(starts, []int{2, 7}) {
				t.Errorf("the route's functions begin at %v", starts)
			}
		})
	}
}

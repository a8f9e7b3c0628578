package node

import "testing"

func TestMappedPackage(t *testing.T) {
	const chunk = "/app/.next/server/chunks/12.js"
	for _, c := range []struct{ script, source, want string }{
		{"/app/node_modules/zod/dist/index.js", "/build/zod/src/types.ts", "zod"},
		{"/app/node_modules/.cache/tool/cart.js", "/app/src/cart.ts", ""},
		{chunk, "webpack://shop/../../../src/shared/lib/utils.ts", "next"},
		{chunk, "webpack://shop/", "next"},
		{chunk, "webpack://shop/./src/app/page.tsx", ""},
		{chunk, "webpack://shop/../../packages/ui/src/table.tsx", ""},
		{"/app/dist/main.js", "webpack://shop/../src/server/cart.ts", ""},
	} {
		if got := mappedPackage(c.script, c.source); got != c.want {
			t.Errorf("%s in %s: got %q, want %q", c.source, c.script, got, c.want)
		}
	}
}

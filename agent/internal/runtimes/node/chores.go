package node

import (
	"path"
	"slices"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node/v8"
	"github.com/loopscope/loopscope/instrument"
)

// choreRoles has the loaders and the test runners.
var choreRoles = facts.Roles{
	// Spies and fake timers only pass the program's own calls on.
	{Role: facts.NoRole, Files: []string{"node:internal/test_runner/mock"}},
	{Role: facts.NoRole, Package: "jest-mock"},
	{Role: facts.NoRole, Package: "@jest/fake-timers"},
	{Role: facts.NoRole, Package: "@vitest/spy"},

	{Role: facts.Loads, Files: []string{"node:internal/modules/", "node:internal/bootstrap/realm"}},
	{Role: facts.Loads, Functions: []string{v8.ViteModule}},
	{Role: facts.Loads, Package: facts.AnyPackage, Functions: []string{v8.ViteModule}},
	// The rest of jest-runtime is the jest object, through which a test runs its own timers.
	{Role: facts.Loads, Package: "jest-runtime", Functions: []string{"Module", "ModuleOrMock", "requireActual", "requireMock", "exec"}},

	{Role: facts.Transforms, Package: "@jest/transform"},
	{Role: facts.Transforms, Package: "jest-resolve"},
	{Role: facts.Transforms, Package: "babel-jest"},
	{Role: facts.Transforms, Package: "ts-jest"},
	{Role: facts.Transforms, Package: "@swc/jest"},
	{Role: facts.Transforms, Package: "vite"},
	{Role: facts.Transforms, Package: "vite-node"},
	{Role: facts.Transforms, Package: "ts-node"},
	{Role: facts.Transforms, Package: "tsx"},

	{Role: facts.RunsTests, Files: []string{"node:internal/test_runner/", "node:internal/main/test_runner"}},
	// By their paths, since each is many packages.
	{Role: facts.RunsTests, Package: facts.AnyPackage, Files: []string{
		"/node_modules/jest/", "/node_modules/jest-", "/node_modules/@jest/", "/node_modules/expect/",
		"/node_modules/vitest/", "/node_modules/@vitest/", "/node_modules/tinypool/", "/node_modules/mocha/",
		"/node_modules/npm/", "/node_modules/pnpm/", "/node_modules/corepack/",
	}},
	{Role: facts.RunsTests, Package: "yarn"},
}

// IsTestRunner is true of node --test, and of a script that is a runner's or its worker's.
func (*runtime) IsTestRunner(l *proc.Launch) bool {
	script, _ := syntax.Find(l.Arguments, l.Exists)
	options := l.Arguments
	if i := slices.Index(options, script); i >= 0 {
		options = options[:i]
	}
	if slices.Contains(options, "--test") || slices.Contains([]string{"jest", "vitest", "mocha"}, path.Base(script)) {
		return true
	}
	file, _ := l.Locate(script)
	return choreRoles.Of(instrument.Frame{File: file, Package: packageOf(file)}) == facts.RunsTests
}

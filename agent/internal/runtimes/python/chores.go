package python

import "github.com/loopscope/loopscope/agent/internal/runtimes/facts"

// choreRoles has the loader and the test runner. Every import passes through importlib, and so
// does pytest's rewriting of assertions.
var choreRoles = facts.Roles{
	{Role: facts.Loads, Files: []string{"<frozen importlib._bootstrap", "/importlib/_bootstrap"}},
	{Role: facts.RunsTests, Package: "_pytest"},
	{Role: facts.RunsTests, Package: "pytest_asyncio"},
}

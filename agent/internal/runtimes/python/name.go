package python

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
)

var syntax = &proc.ScriptSyntax{
	Inline:      regexp.MustCompile(`^-$|^-[bBdEiIOPqRsSuvx]*c`),
	Valued:      regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*[WX]$|^--check-hash-based-pycs$`),
	Module:      regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*m([\pL\pN_.]*)$`),
	Ending:      regexp.MustCompile(`\.pyz?$`),
	Manifest:    "pyproject.toml",
	ProjectName: projectName,
}

var nameKey = regexp.MustCompile(`^name\s*=\s*["']([\w.-]+)["']`)

// projectName scans a pyproject.toml by its lines. A TOML parser would do more than is needed, and
// takes memory that grows with the square of a file's nesting.
func projectName(manifest []byte) string {
	var inProject bool
	for line := range strings.Lines(strings.TrimPrefix(string(manifest), "\uFEFF")) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inProject = native.HasPrefix(line, "[project]", "[tool.poetry]")
		} else if match := nameKey.FindStringSubmatch(line); match != nil && inProject {
			return match[1]
		}
	}
	return ""
}

// servers are the programs that are given an application to serve.
var servers = []string{"uvicorn", "gunicorn", "hypercorn", "daphne", "granian", "fastapi", "sanic", "aiohttp.web"}

var (
	// application matches module:app, without the arguments of a factory.
	application = regexp.MustCompile(`^(([\pL_][\pL\pN_.]*):[\pL_][\pL\pN_.]*)(\(.*\))?$`)
	// gunicornTitle matches what gunicorn writes over its command line: its --name, or else its application.
	gunicornTitle = regexp.MustCompile(`^gunicorn: \w+ \[([^\]]+)\]`)
	// spawned matches the code with which multiprocessing starts a worker.
	spawned = regexp.MustCompile(`^(import sys; )?from multiprocessing\.(spawn|forkserver) import`)
)

// Name knows the application that a server was given, and multiprocessing's workers.
func (r *runtime) Name(l *proc.Launch) proc.Names {
	if slices.ContainsFunc(l.Arguments, spawned.MatchString) {
		if parent := l.Parent(); parent != nil {
			return r.Name(parent)
		}
	}
	if title := gunicornTitle.FindStringSubmatch(l.Arguments[0]); title != nil {
		return proc.Names{Service: cmp.Or(served(l, title[1:]), proc.FirstWord(title[1]))}
	}

	script, isModule := syntax.Find(l.Arguments, l.Exists)
	names := proc.Names{Service: script, Script: script}
	if script != "" && !isModule {
		names.Script, _ = l.Locate(script)
		names.Service = syntax.Service(l, names.Script)
	}
	if isModule && !slices.ContainsFunc(strings.Split(script, "."), proc.SaysSomething) {
		names.Service = cmp.Or(syntax.Project(l, l.Folder()), script)
	}
	if slices.Contains(servers, path.Base(script)) {
		after := slices.IndexFunc(l.Arguments, func(argument string) bool { return strings.HasSuffix(argument, script) }) + 1
		names.Service = cmp.Or(served(l, l.Arguments[after:]), syntax.Project(l, l.Folder()), names.Service)
	}
	return names
}

// served returns the module:app among a server's arguments, or nothing. One that follows an option
// may be that option's value, and so a secret, unless its module is there. If the module's name
// says nothing, its project's comes before it.
func served(l *proc.Launch, arguments []string) string {
	for i, argument := range arguments {
		match := application.FindStringSubmatch(argument)
		if match == nil {
			continue
		}
		module := strings.ReplaceAll(match[2], ".", "/")
		afterOption := i > 0 && strings.HasPrefix(arguments[i-1], "-") && !strings.Contains(arguments[i-1], "=")
		if afterOption && !l.Exists(module+".py") && !l.Exists(module+"/__init__.py") {
			continue
		}
		if !slices.ContainsFunc(strings.Split(module, "/"), proc.SaysSomething) {
			return path.Join(syntax.Project(l, l.Folder()), match[1])
		}
		return match[1]
	}
	return ""
}

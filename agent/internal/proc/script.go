package proc

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// ScriptSyntax says how to find the script among an interpreter's arguments.
type ScriptSyntax struct {
	// Inline are the options after which there is no script, and Valued those that take the next argument.
	Inline, Valued *regexp.Regexp
	// Module, if there is one, is the option that names a module to run. Its group holds the name.
	Module *regexp.Regexp
	// Ending matches how the names of scripts end, and Implied is what the interpreter may add itself.
	Ending  *regexp.Regexp
	Implied string
	// Manifest is the file at the root of a project, and ProjectName finds the project's name in it.
	Manifest    string
	ProjectName func(manifest []byte) string
}

// Find returns the first argument that is no option, provided that it names a file. An
// argument that does not may be the value of an option that we do not know, and so a secret.
func (s *ScriptSyntax) Find(arguments []string, exists func(string) bool) (name string, isModule bool) {
	for i := 1; i < len(arguments); i++ {
		argument := arguments[i]
		switch {
		case argument == "" || s.Inline.MatchString(argument):
			return "", false
		case s.Module != nil && s.Module.MatchString(argument):
			name = s.Module.FindStringSubmatch(argument)[1]
			if name == "" && i+1 < len(arguments) {
				name = arguments[i+1]
			}
			return name, true
		case s.Valued.MatchString(argument):
			i++
		case strings.HasPrefix(argument, "-"):
		case exists(argument) || exists(argument+s.Implied):
			return argument, false
		case i == 1 || !strings.HasPrefix(arguments[i-1], "--") || strings.Contains(arguments[i-1], "="):
			// This is the script, moved or left behind by a chdir. What follows is its own.
			if s.Ending.MatchString(argument) {
				return argument, false
			}
			return "", false
		}
	}
	return "", false
}

// nameless are the scripts and folders that say nothing of what they belong to.
var nameless = []string{
	"index", "main", "__main__", "server", "app", "application", "start", "run", "www", "asgi", "wsgi", "manage",
	"dist", "build", "src", "lib", "bin", "out", "standalone", ".next", ".output", "usr", "srv", "opt", "var", "home", "root", "tmp", "code",
}

// SaysSomething reports whether the name of a script or a folder tells one service from another.
func SaysSomething(name string) bool { return !slices.Contains(nameless, name) }

// Service names a service after its script, or after the project of one like dist/index.js.
func (s *ScriptSyntax) Service(l *Launch, script string) string {
	name := s.Ending.ReplaceAllString(path.Base(script), "")
	if SaysSomething(name) {
		return name
	}
	return cmp.Or(s.Project(l, path.Dir(script)), name)
}

// Project returns the name of the project that a folder is in, or nothing. Going up from the folder,
// that is the first name in a manifest, or else the first folder's that says something.
func (s *ScriptSyntax) Project(l *Launch, folder string) string {
	for ; path.IsAbs(folder) && folder != "/"; folder = path.Dir(folder) {
		name := strings.TrimSpace(s.ProjectName(l.ReadFile(path.Join(folder, s.Manifest))))
		if name != "" && SaysSomething(name) {
			return name
		}
		if SaysSomething(path.Base(folder)) && path.Dir(folder) != "/home" {
			return path.Base(folder)
		}
	}
	return ""
}

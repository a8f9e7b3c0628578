package proc

import (
	"os"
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
}

// findScript returns the name of the script that the process runs, and a service name made from it.
func (p Process) findScript(syntax *ScriptSyntax, arguments []string) (script, service string) {
	if syntax == nil {
		return "", ""
	}
	directory, _ := os.Readlink(p.Path("cwd"))
	file, isModule := syntax.Find(arguments, func(name string) bool {
		base := "cwd/"
		if path.IsAbs(name) {
			base = "root"
		}
		_, err := os.Lstat(p.Path(base + name))
		return err == nil
	})
	if file == "" || isModule {
		return file, file
	}
	if !path.IsAbs(file) {
		file = path.Join(directory, file)
	}
	return path.Base(file), syntax.Service(file)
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
var nameless = []string{"index", "main", "__main__", "dist", "build", "src", "lib", "bin", "out"}

// Service names a service after its script, or after the folder of one like dist/index.js.
func (s *ScriptSyntax) Service(script string) string {
	name := s.Ending.ReplaceAllString(path.Base(script), "")
	better := name
	for folder := path.Dir(script); slices.Contains(nameless, better); folder = path.Dir(folder) {
		if folder == "/" || folder == "." {
			return name
		}
		better = path.Base(folder)
	}
	return better
}

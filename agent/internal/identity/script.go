package identity

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// interpreter says how to find the script among an interpreter's arguments.
type interpreter struct {
	// inline are the options after which there is no script, valued those that take the next argument.
	inline, valued *regexp.Regexp
	// module is the option that names a module to run.
	module *regexp.Regexp
	// endings are what the interpreter may add to the script's name.
	endings []string
}

var interpreters = map[string]interpreter{
	Node.Name: {
		inline: regexp.MustCompile(`^(-|-e|-p|-pe|--eval|--print|--run)(=|$)`),
		valued: regexp.MustCompile(`^(-r|-C|--(require|import|conditions|title|env-file.*|.*loader|.*-(dir|directory|config|config-file|path|name|blob)|tls-keylog|redirect-warnings))$`),

		endings: []string{"", ".js"},
	},
	Python.Name: {
		inline:  regexp.MustCompile(`^-$|^-[bBdEiIOPqRsSuvx]*c`),
		valued:  regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*[WX]$|^--check-hash-based-pycs$`),
		module:  regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*m([\pL\pN_.]*)$`),
		endings: []string{""},
	},
}

// findScript returns the name of the script that a process runs, and a service name made from it.
func findScript(pid int, runtime string, arguments []string) (script, service string) {
	directory, _ := os.Readlink(procPath(pid, "cwd"))
	file, isModule := interpreters[runtime].script(arguments, func(name string) bool {
		base := "cwd/"
		if path.IsAbs(name) {
			base = "root"
		}
		_, err := os.Lstat(procPath(pid, base+name))
		return err == nil
	})
	if file == "" || isModule {
		return file, file
	}
	if !path.IsAbs(file) {
		file = path.Join(directory, file)
	}
	return path.Base(file), serviceOf(file)
}

// script returns the first argument that is no option, provided that it names a file. An
// argument that does not may be the value of an option that we do not know, and so a secret.
func (in interpreter) script(arguments []string, exists func(string) bool) (name string, isModule bool) {
	if in.inline == nil {
		return "", false
	}
	for i := 1; i < len(arguments); i++ {
		argument := arguments[i]
		switch {
		case argument == "" || in.inline.MatchString(argument):
			return "", false
		case in.module != nil && in.module.MatchString(argument):
			if name = in.module.FindStringSubmatch(argument)[1]; name == "" && i+1 < len(arguments) {
				name = arguments[i+1]
			}
			return name, true
		case in.valued.MatchString(argument):
			i++
		case strings.HasPrefix(argument, "-"):
		case slices.ContainsFunc(in.endings, func(ending string) bool { return exists(argument + ending) }):
			return argument, false
		case i == 1 || !strings.HasPrefix(arguments[i-1], "--") || strings.Contains(arguments[i-1], "="):
			// This is the script, moved or left behind by a chdir. What follows is its own.
			if scriptEnding.MatchString(argument) {
				return argument, false
			}
			return "", false
		}
	}
	return "", false
}

var (
	scriptEnding = regexp.MustCompile(`\.([cm]?[jt]s|pyz?)$`)
	// nameless are the scripts and folders that say nothing of what they belong to.
	nameless = []string{"index", "main", "__main__", "dist", "build", "src", "lib", "bin", "out"}
)

// serviceOf names a service after its script, or after the folder of one like dist/index.js.
func serviceOf(script string) string {
	name := scriptEnding.ReplaceAllString(path.Base(script), "")
	better := name
	for folder := path.Dir(script); slices.Contains(nameless, better); folder = path.Dir(folder) {
		if folder == "/" || folder == "." {
			return name
		}
		better = path.Base(folder)
	}
	return better
}

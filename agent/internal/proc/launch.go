package proc

import (
	"io"
	"os"
	"path"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// Launch is how a process was started. It holds secrets, and is only for working out names.
type Launch struct {
	Process
	Arguments   []string
	environment []string
}

// Names is what a person would call a process, and the path or module of its script. Either may be empty.
type Names struct{ Service, Script string }

// Launch reads the process's command line and environment.
func (p Process) Launch() *Launch {
	return &Launch{Process: p, Arguments: p.readList("cmdline"), environment: p.readList("environ")}
}

// Getenv returns one of the variables that the process was started with.
func (l *Launch) Getenv(name string) string {
	for _, variable := range l.environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Title returns the first word of what the process was started by, or has since called itself.
func (l *Launch) Title() string { return programName(l.Arguments, l.Executable()) }

// Parent returns the launch of the process's parent if that runs the same executable, and otherwise nil.
func (l *Launch) Parent() *Launch {
	stat, err := l.stat(l.PID)
	if parent := (Process{PID: stat.PPID}); err == nil && l.Executable() != "" && parent.Executable() == l.Executable() {
		return parent.Launch()
	}
	return nil
}

// Folder returns the process's working folder, or nothing.
func (l *Launch) Folder() string {
	folder, _ := os.Readlink(l.Path("cwd"))
	return folder
}

// Locate returns the absolute path of a file that the command line names, and whether there is
// one. The process may have left the folder in which it was started.
func (l *Launch) Locate(name string) (file string, found bool) {
	for _, folder := range []string{l.Folder(), l.Getenv("PWD")} {
		file = name
		if !path.IsAbs(name) {
			file = path.Join(folder, name)
		}
		if _, err := os.Lstat(l.Path("root" + file)); err == nil && path.IsAbs(file) {
			return file, true
		}
	}
	if path.IsAbs(name) {
		return name, false
	}
	return path.Join(l.Folder(), name), false
}

// Exists reports whether the command line could mean a file by a name.
func (l *Launch) Exists(name string) bool {
	_, found := l.Locate(name)
	return found
}

// ReadFile returns the start of a file, as the process itself could read it, or nothing.
func (l *Launch) ReadFile(name string) []byte {
	const most = 1 << 20
	file, err := target.Open(l.PID, name)
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(file, most))
	return text
}

package proc

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

const maxName = 128

// Name returns the kernel's short name of the process.
func (p Process) Name() string { return strings.TrimSuffix(p.Read("comm"), "\n") }

// Unread returns what can be said of the process without reading it, given its short name.
func (p Process) Unread(name string) instrument.Identity {
	id := instrument.Identity{PID: p.PID, Service: cmp.Or(FirstWord(name), "unnamed")}
	var sinceBoot unix.Timespec
	if p.Started != 0 && unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) == nil {
		id.ProcessStart = time.Now().Add(p.Started - time.Duration(sinceBoot.Nano())).Round(time.Millisecond)
	}
	return id
}

// Describe adds the script, the service and the container to an identity, given what the process's
// runtime would call it.
func (l *Launch) Describe(id *instrument.Identity, names Names) {
	id.Script = clip(names.Script[strings.LastIndex(names.Script, "/")+1:])
	id.Service = clip(cmp.Or(DeclaredService(l.Getenv), names.Service, l.Title(), id.Service))
	readContainer(id, strings.Split(l.Read("cgroup"), "\n"))
}

// ProgramName returns the name of the process's executable. Without the right to see that, it
// returns the name that the program was started by.
func (p Process) ProgramName() string {
	if executable := p.Executable(); executable != "" {
		return path.Base(executable)
	}
	return programName(p.readList("cmdline"), "")
}

// ThreadNames returns the short names of the first few threads. It needs no right, and none of
// the process's memory.
func (p Process) ThreadNames() (names []string) {
	const most = 8
	for tid := range numbered(p.Path("task")) {
		names = append(names, FirstWord(p.Read(fmt.Sprintf("task/%d/comm", tid))))
		if len(names) == most {
			break
		}
	}
	return names
}

// DeclaredService returns the name that an OpenTelemetry SDK would report in an environment.
func DeclaredService(getenv func(string) string) (name string) {
	for attribute := range strings.SplitSeq(getenv("OTEL_RESOURCE_ATTRIBUTES"), ",") {
		if key, value, _ := strings.Cut(attribute, "="); strings.TrimSpace(key) == "service.name" {
			name, _ = url.PathUnescape(strings.TrimSpace(value))
		}
	}
	return cmp.Or(strings.TrimSpace(getenv("OTEL_SERVICE_NAME")), name)
}

// programName returns the name that the program was started by. Servers write a title over it,
// which can hold anything, so only its first word is taken.
func programName(arguments []string, executable string) string {
	if len(arguments) == 0 || arguments[0] == "" {
		return ""
	}
	if executable != "" && path.Base(arguments[0]) == path.Base(executable) {
		return path.Base(executable)
	}
	word := FirstWord(arguments[0])
	return word[strings.LastIndex(word, "/")+1:]
}

var leadingName = regexp.MustCompile(`^[\pL\pN._+/-]*`)

// FirstWord stops at any sign that a name would not hold, since a URL or a setting may follow it.
func FirstWord(title string) string { return leadingName.FindString(strings.TrimSpace(title)) }

func clip(name string) string { return strings.ToValidUTF8(name[:min(len(name), maxName)], "\uFFFD") }

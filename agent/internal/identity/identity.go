// Package identity names a process as a person would, from /proc.
//
// Command lines and environments hold secrets. Of the first, only the program's and the script's
// names leave this package, and of the second only a declared service name.
package identity

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// maxProcFile bounds what is read of a command line, an environment or a memory map.
	maxProcFile = 4 << 20
	maxName     = 128
)

// Process is what is known of a process.
type Process struct {
	// Identity lacks what belongs to one loop: Loop, TID and Thread.
	Identity instrument.Identity
	Runtime  Runtime

	started time.Duration
}

// Read names the process that has the pid and started so long after boot; zero takes whichever
// has the pid. What cannot be read is left out, and name stands in. Read can block for as long
// as the process's memory or files do.
func Read(pid int, started time.Duration, name string) *Process {
	p := Unread(pid, started, name)
	id := p.Identity
	if link, err := os.Readlink(procPath(pid, "exe")); err == nil {
		id.Executable = strings.TrimSuffix(link, " (deleted)")
	}
	arguments := readList(pid, "cmdline")
	runtime, version := detectRuntime(pid, id.Executable, name)
	id.Runtime, id.RuntimeVersion = runtime.Name, version

	script, service := findScript(pid, runtime.Name, arguments)
	id.Script = clip(script)
	id.Service = clip(cmp.Or(declaredService(readList(pid, "environ")), service, programName(arguments, id.Executable), id.Service))
	readContainer(&id, strings.Split(readProc(pid, "cgroup"), "\n"))

	if p.Running() { // else all that may have been another's
		p.Identity, p.Runtime = id, runtime
	}
	return p
}

// Unread returns what can be said of a process without reading it: the kernel's short name for it.
func Unread(pid int, started time.Duration, name string) *Process {
	p := &Process{Runtime: runtimeNamed(name), started: started}
	p.Identity = instrument.Identity{PID: pid, Service: cmp.Or(firstWord(name), "unnamed"), Runtime: p.Runtime.Name}
	var sinceBoot unix.Timespec
	if started != 0 && unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) == nil {
		p.Identity.ProcessStart = time.Now().Add(started - time.Duration(sinceBoot.Nano())).Round(time.Millisecond)
	}
	return p
}

// Running reports whether the process is still there, and still runs the same program.
func (p *Process) Running() bool {
	stat, err := threadStat(p.Identity.PID, p.Identity.PID)
	const tick = 10 * time.Millisecond // USER_HZ
	if err != nil || p.started != 0 && stat.Starttime != uint64(p.started/tick) {
		return false
	}
	link, err := os.Readlink(procPath(p.Identity.PID, "exe"))
	if errors.Is(err, os.ErrPermission) {
		return stat.State != "Z"
	}
	return err == nil && strings.HasPrefix(link, p.Identity.Executable)
}

// declaredService returns the name that an OpenTelemetry SDK in the process would report.
func declaredService(environment []string) (name string) {
	for _, variable := range environment {
		key, value, _ := strings.Cut(variable, "=")
		if value = strings.TrimSpace(value); key == "OTEL_SERVICE_NAME" && value != "" {
			return value
		}
		if key != "OTEL_RESOURCE_ATTRIBUTES" {
			continue
		}
		for attribute := range strings.SplitSeq(value, ",") {
			if key, value, _ := strings.Cut(attribute, "="); strings.TrimSpace(key) == "service.name" {
				name, _ = url.PathUnescape(strings.TrimSpace(value))
			}
		}
	}
	return name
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
	word := firstWord(arguments[0])
	return word[strings.LastIndex(word, "/")+1:]
}

var leadingName = regexp.MustCompile(`^[\pL\pN._+/-]*`)

// firstWord stops at any sign that a name would not hold, since a URL or a setting may follow it.
func firstWord(title string) string { return leadingName.FindString(strings.TrimSpace(title)) }

func clip(name string) string { return strings.ToValidUTF8(name[:min(len(name), maxName)], "\uFFFD") }

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// readProc returns the start of one of a process's files, or nothing if it cannot be read.
func readProc(pid int, name string) string {
	file, err := os.Open(procPath(pid, name))
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(file, maxProcFile))
	return string(text)
}

func readList(pid int, name string) []string {
	return strings.Split(strings.TrimRight(readProc(pid, name), "\x00"), "\x00")
}

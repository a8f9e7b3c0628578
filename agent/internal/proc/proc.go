// Package proc reads what /proc says of a process: its names, container, threads, descriptors and
// sockets. Any read may block for as long as the process's memory or files do.
//
// Command lines and environments hold secrets. They are read only to work out names, and only
// the names are kept.
package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// MaxFile bounds what is read of a command line, an environment or a memory map.
const MaxFile = 4 << 20

// Process is one process of this PID namespace.
type Process struct {
	PID int
	// Started is the time from boot to its start. Zero stands for whichever process has the pid.
	Started time.Duration
}

// Path returns where one of the process's files is in /proc.
func (p Process) Path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.PID, name) }

// Read returns the start of one of the process's files, or nothing if it cannot be read.
func (p Process) Read(name string) string {
	file, err := os.Open(p.Path(name))
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(file, MaxFile))
	return string(text)
}

func (p Process) readList(name string) []string {
	return strings.Split(strings.TrimRight(p.Read(name), "\x00"), "\x00")
}

// Executable returns the path of the process's program, or nothing if that may not be read.
func (p Process) Executable() string {
	link, _ := os.Readlink(p.Path("exe"))
	return strings.TrimSuffix(link, " (deleted)")
}

// Running reports whether the process is still there, and still runs the given executable.
func (p Process) Running(executable string) bool {
	const tick = 10 * time.Millisecond // USER_HZ
	stat, err := p.stat(p.PID)
	if err != nil || p.Started != 0 && stat.Starttime != uint64(p.Started/tick) {
		return false
	}
	link, err := os.Readlink(p.Path("exe"))
	if errors.Is(err, os.ErrPermission) {
		return stat.State != "Z"
	}
	return err == nil && strings.HasPrefix(link, executable)
}

// CPU returns how long all the process's threads together have run, or zero if it has gone.
func (p Process) CPU() time.Duration {
	const schedulerClock = 2 // as clock_getcpuclockid makes it
	var cpu unix.Timespec
	_ = unix.ClockGettime(int32(^p.PID<<3|schedulerClock), &cpu)
	return time.Duration(cpu.Nano())
}

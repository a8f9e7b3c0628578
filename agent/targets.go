package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// Targets choose the processes to watch. Without PIDs, Cgroups or Children, that is all of them.
type Targets struct {
	// PIDs are watched with their descendants.
	PIDs []int
	// Cgroups are watched with the groups below them. Each is a folder, or a path as
	// /proc/PID/cgroup gives it.
	Cgroups []string
	// Children watches the processes that this one starts, with their descendants.
	Children bool
	// Include and Exclude narrow the choice. They are shell patterns for a process's service,
	// script, program, runtime, container, pod or namespace.
	Include, Exclude []string
}

func (t *Targets) everything() bool { return len(t.PIDs) == 0 && len(t.Cgroups) == 0 && !t.Children }

func (t *Targets) filtered() bool { return len(t.Include) > 0 || len(t.Exclude) > 0 }

// resolve checks the targets, and makes each cgroup a folder.
func (t *Targets) resolve() error {
	if len(t.PIDs) > probes.MaxOrders {
		return fmt.Errorf("%d pids are too many: give at most %d, or a cgroup", len(t.PIDs), probes.MaxOrders)
	}
	for _, pid := range t.PIDs {
		if err := checkPID(pid); err != nil {
			return err
		}
	}
	t.Cgroups = slices.Clone(t.Cgroups)
	for i, name := range t.Cgroups {
		folder, err := cgroupFolder(name)
		if err != nil {
			return err
		}
		t.Cgroups[i] = folder
	}
	for _, pattern := range slices.Concat(t.Include, t.Exclude) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is no pattern: use *, ? and [a-z] as in a shell", pattern)
		}
	}
	return nil
}

func checkPID(pid int) error {
	var status procfs.ProcStatus
	process, err := procfs.NewProc(pid)
	if err == nil {
		status, err = process.NewStatus()
	}
	switch {
	case err != nil || proc.Process{PID: pid}.Exiting(pid):
		return fmt.Errorf("no running process has pid %d: look it up with ps, in the PID namespace that loopscope runs in", pid)
	case status.TGID != pid:
		return fmt.Errorf("%d is a thread: give the pid of its process, %d", pid, status.TGID)
	}
	return nil
}

func cgroupFolder(name string) (string, error) {
	for _, root := range []string{"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		folder := filepath.Join(root, name)
		if _, err := os.Stat(filepath.Join(folder, "cgroup.procs")); err == nil && strings.TrimSpace(name) != "" {
			return filepath.EvalSymlinks(folder)
		}
	}
	return "", fmt.Errorf("no cgroup %q: give a folder under /sys/fs/cgroup, or a path from /proc/PID/cgroup", name)
}

// members returns the processes in the cgroups. A group that is gone has none, and may come back.
func (t *Targets) members() (map[int]bool, error) {
	pids := map[int]bool{}
	var failures error
	for _, folder := range t.Cgroups {
		_ = filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return nil
			}
			list, err := os.ReadFile(filepath.Join(name, "cgroup.procs"))
			if errors.Is(err, fs.ErrPermission) {
				failures = err
			}
			for field := range strings.FieldsSeq(string(list)) {
				if pid, _ := strconv.Atoi(field); pid > 0 {
					pids[pid] = true
				}
			}
			return nil
		})
	}
	return pids, failures
}

// treatment is what becomes of a process's loops.
type treatment int

const (
	ignored  treatment = iota
	listed             // measured, but raising no events
	reported           // raising events too
)

// treat raises events for known loop runtimes and for chosen targets, and lists the rest.
func (t *Targets) treat(id *instrument.Identity, design facts.Design) treatment {
	switch {
	case matches(t.Exclude, id), len(t.Include) > 0 && !matches(t.Include, id):
		return ignored
	case design == facts.EventLoop:
		return reported
	case design == facts.Unknown && (!t.everything() || len(t.Include) > 0):
		return reported
	}
	return listed
}

func matches(patterns []string, id *instrument.Identity) bool {
	names := []string{
		id.Service, id.Script, id.Executable, id.Executable[strings.LastIndex(id.Executable, "/")+1:],
		id.Runtime, id.Container, id.Container[:min(len(id.Container), 12)], id.ContainerName, id.Pod, id.Namespace,
	}
	for _, pattern := range patterns {
		for _, name := range names {
			if ok, _ := path.Match(strings.TrimSpace(pattern), name); ok && name != "" {
				return true
			}
		}
	}
	return false
}

package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Frozen reports whether the process is stopped by a signal, a debugger or a cgroup's freezer.
func (p Process) Frozen() bool {
	process, err := fs.Proc(p.PID)
	if err != nil {
		return false
	}
	if stat, err := process.Stat(); err != nil || stat.State == "R" || strings.EqualFold(stat.State, "T") {
		return err == nil && stat.State != "R"
	}
	says := func(word string, path ...string) bool {
		text, _ := os.ReadFile(filepath.Join(path...)) // absent where that hierarchy is not mounted
		return strings.Contains(string(text), word)
	}
	groups, _ := process.Cgroups() // none if it has just exited
	for _, group := range groups {
		for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
			if group.HierarchyID == 0 && says("frozen 1", root, group.Path, "cgroup.events") {
				return true
			}
		}
		if slices.Contains(group.Controllers, "freezer") && says("FROZEN", "/sys/fs/cgroup/freezer", group.Path, "freezer.state") {
			return true
		}
	}
	return false
}

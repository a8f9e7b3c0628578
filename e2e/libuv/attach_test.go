package libuv_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// code returns libuv's machine code as a process runs it.
func code(t *testing.T, pid int) []byte {
	t.Helper()
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()              //nolint:errcheck // only read
	process, _ := procfs.NewProc(pid) // its memory has just been opened
	mappings, err := process.ProcMaps()
	for _, m := range mappings {
		if m.Perms.Execute && strings.Contains(m.Pathname, "/libuv.so") {
			text := make([]byte, m.EndAddr-m.StartAddr)
			if _, err = memory.ReadAt(text, int64(m.StartAddr)); err == nil {
				return text
			}
		}
	}
	t.Fatalf("cannot read libuv's code: %v", err)
	return nil
}

// eachMechanism runs a test with the flag for each way of attaching uprobes.
func eachMechanism(t *testing.T, test func(t *testing.T, mechanism string)) {
	t.Run("uprobe_multi", func(t *testing.T) { test(t, "--perf-uprobes=false") })
	t.Run("perf events", func(t *testing.T) { test(t, "--perf-uprobes=true") })
}

func TestUprobesTouchOnlyTheWatchedAndGoWithTheAgent(t *testing.T) {
	program := newBuild(t)
	eachMechanism(t, func(t *testing.T, mechanism string) {
		watched, other := start(t, program), start(t, program)
		clean := code(t, watched.PID())
		watched.watch(mechanism)
		equal(t, "whether the watched code is clean", bytes.Equal(code(t, watched.PID()), clean), false)
		equal(t, "whether the other's code is clean", bytes.Equal(code(t, other.PID()), clean), true)

		watched.agent.Signal(syscall.SIGKILL)
		rig.Eventually(t, "the breakpoints to go", func() bool { return bytes.Equal(code(t, watched.PID()), clean) })
		watched.do("random")
	})
}

// withoutAdmin runs the agent without CAP_SYS_ADMIN, and so mounts tracefs for it.
var withoutAdmin = []string{
	"unshare", "--mount", "sh", "-c",
	`{ mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing; } && exec setpriv --bounding-set -sys_admin "$@"`, "sh",
}

func TestWithoutUprobes(t *testing.T) {
	s := start(t, newBuild(t)).attach(withoutAdmin, "--perf-uprobes")
	s.awaitDepth(0, 0)
	s.Send("fill")
	e := s.agent.AwaitEvent("a starved pool", starved(instrument.Ongoing, instrument.JobWork))
	// The queue goes to ten and back to eight, too quickly to be sure of seeing that without uprobes.
	within(t, "the queue", float64(e.MaxQueued), 9, 1./9)
	s.do("release")
	s.agent.AwaitEvent("the pool to recover", starved(instrument.Ended, instrument.JobWork))
	loop, _ := s.finish()
	if len(loop.Phases)+len(loop.Pool.Jobs) > 0 || !strings.Contains(loop.PhaseNote, "CAP_SYS_ADMIN") || !strings.Contains(loop.Pool.Note, "CAP_SYS_ADMIN") {
		t.Errorf("want no timings and the reason: %+v %q %+v", loop.Phases, loop.PhaseNote, loop.Pool)
	}
}

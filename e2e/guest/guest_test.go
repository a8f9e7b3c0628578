// Package guest tests on Debian's 6.1 kernel under QEMU, where the probes attach with fentry,
// cgroups are version 2, and the machine is the test's own.
package guest

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/internal/rig"
)

// newRoot makes a root file system with BusyBox, loopscope, the puppet, and the given programs
// of this machine with their libraries.
func newRoot(t *testing.T, init string, programs ...string) string {
	root := filepath.Join(t.TempDir(), "root")
	rig.Output(t, "install", "-D", "-t", root+"/bin", "/bin/busybox", rig.Binary(t), rig.Compile(t, "../testdata/puppet.c", "-static", "-pthread"))
	rig.Output(t, "install", init, root+"/init")
	for _, program := range programs {
		rig.Output(t, "sh", "-c", `cp --parents -L -t "$0" "$1" $(ldd "$1" | grep -o '/[^ ]*')`, root, program)
	}
	return root
}

// boot runs a machine until it turns itself off, and returns what its console showed.
func boot(t *testing.T, root string) string {
	archive := filepath.Join(t.TempDir(), "initramfs")
	rig.Output(t, "sh", "-c", `cd "$0" && find . | cpio --quiet -o -H newc >"$1"`, root, archive)
	machine := map[string][]string{
		"amd64": {"qemu-system-x86_64", "-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable"},
		"arm64": {"qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-append", "quiet panic=-1"},
	}[runtime.GOARCH]
	// One processor: with two, the emulator can go on running a breakpoint that the kernel has
	// patched away while switching a tracepoint, and the guest hangs.
	guest := rig.Start(t, rig.Command(machine[0], append(machine[1:],
		"-accel", "tcg", "-smp", "1", "-m", "2G", "-nic", "none", "-nographic", "-no-reboot",
		"-kernel", rig.Tool(t, "kernel/vmlinuz"), "-initrd", archive)...))
	for deadline := time.Now().Add(6 * time.Minute); guest.Running() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	return guest.Output()
}

func expect(t *testing.T, console string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(console, text) {
			t.Fatalf("the console lacks %q:\n%s", text, console)
		}
	}
}

func TestKernelTestsPassOnTheSecondKernel(t *testing.T) {
	// BusyBox's versions of these lack options that the tests use.
	root := newRoot(t, "testdata/tests-init", "/usr/bin/unshare", "/usr/bin/nsenter")
	rig.Output(t, "env", "CGO_ENABLED=0", "go", "test", "-c", "-tags", "guest", "-o", root+"/bin/e2e.test", "..")
	expect(t, boot(t, root), "--- PASS: TestKernelDoctor", "--- PASS: TestKernelStepInTheWallClock", "tests ended with status 0")
}

// The unit's sandbox must leave the agent all that it needs to name the line of another user's stall.
func TestSystemdRunsTheUnit(t *testing.T) {
	programs := []string{"/lib/systemd/systemd"}
	executor, _ := filepath.Glob("/usr/lib/systemd/systemd-executor") // from systemd 255
	root := newRoot(t, "testdata/systemd-init", append(programs, executor...)...)
	rig.Output(t, "install", "-D", "-m", "644", "-t", root+"/etc/systemd/system", "../../deploy/package/loopscope.service", "testdata/check.service")
	rig.Output(t, "install", "-D", "../../deploy/package/generator", root+"/etc/systemd/system-generators/loopscope")
	rig.Output(t, "install", "testdata/check", root+"/bin")
	expect(t, boot(t, root), "the agent is not root", `"function":"do_cpu"`, `"function":"do_read"`, `"state":"ended"`)
}

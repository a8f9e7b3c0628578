// Package guest runs the kernel tests again on Debian's 6.1 under QEMU, where the probes attach
// with fentry and cgroups are version 2.
package guest

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/e2e/rig"
)

func TestSecondKernel(t *testing.T) {
	root := t.TempDir()
	bin := filepath.Join(root, "bin")
	run(t, "install", "-D", "-t", bin, "/bin/busybox", rig.Binary(t), rig.Compile(t, "../testdata/puppet.c", "-static", "-pthread"))
	run(t, "install", "init", root)
	run(t, "env", "CGO_ENABLED=0", "go", "test", "-c", "-tags", "guest", "-o", filepath.Join(bin, "e2e.test"), "..")
	// BusyBox's versions of these lack options that the tests use.
	for _, program := range []string{"/usr/bin/unshare", "/usr/bin/nsenter"} {
		run(t, "sh", "-c", `cp --parents -L -t "$0" "$1" $(ldd "$1" | grep -o '/[^ ]*')`, root, program)
	}
	archive := filepath.Join(t.TempDir(), "initramfs")
	run(t, "sh", "-c", `cd "$0" && find . | cpio --quiet -o -H newc >"$1"`, root, archive)

	machine := map[string][]string{
		"amd64": {"qemu-system-x86_64", "-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable"},
		"arm64": {"qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-append", "quiet panic=-1"},
	}[runtime.GOARCH]
	guest := rig.Start(t, rig.Command(machine[0], append(machine[1:],
		"-accel", "tcg", "-smp", "2", "-m", "2G", "-nic", "none", "-nographic", "-no-reboot",
		"-kernel", rig.Tool(t, "kernel/vmlinuz"), "-initrd", archive)...))
	for deadline := time.Now().Add(15 * time.Minute); guest.Running() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}

	console := guest.Output()
	t.Log(console[max(strings.Index(console, "Linux 6"), 0):])
	if !strings.Contains(console, "--- PASS: TestKernelDoctor") || !strings.Contains(console, "tests ended with status 0") {
		t.Error("the tests did not all pass")
	}
}

func run(t *testing.T, command ...string) {
	t.Helper()
	if output, err := rig.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
}

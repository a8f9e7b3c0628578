package probes

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// Capable reports whether this process has the capability, such as unix.CAP_BPF, in effect.
func Capable(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// Privileged returns an error with the remedy unless this process may load tracing programs.
func Privileged() error {
	if Capable(unix.CAP_SYS_ADMIN) || Capable(unix.CAP_BPF) && Capable(unix.CAP_PERFMON) {
		return nil
	}
	return errors.New("no privilege to load eBPF probes: run with sudo, or grant CAP_BPF and CAP_PERFMON")
}

// HasBTF returns an error with the remedy unless the kernel describes its own types.
func HasBTF() error {
	const path = "/sys/kernel/btf/vmlinux"
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return nil
	}
	return errors.New("the kernel has no BTF at " + path + ": boot one built with CONFIG_DEBUG_INFO_BTF=y, or mount /sys into this container")
}

// OwnProc returns an error with the remedy unless /proc numbers processes as this process's
// PID namespace does. Otherwise names would be read from the wrong processes.
func OwnProc() error {
	if self, _ := os.Readlink("/proc/self"); self == strconv.Itoa(os.Getpid()) {
		return nil
	}
	return errors.New("/proc is missing or belongs to another PID namespace: mount this one's, as unshare --mount-proc does")
}

// Ready returns the first thing that is known to keep [Attach] from working.
func Ready() error {
	for _, check := range []func() error{Privileged, HasBTF, OwnProc} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// withRemedy makes one line of a failure to attach, with what to do about it.
func withRemedy(err error) error {
	remedy := "loopscope needs Linux 5.15 or later, with CONFIG_BPF_EVENTS and CONFIG_FTRACE_SYSCALLS"
	var rejected *ebpf.VerifierError
	switch {
	case errors.Is(err, errNoTracefs):
		remedy = "mount tracefs on /sys/kernel/tracing, or grant CAP_SYS_ADMIN"
	case errors.As(err, &rejected) && len(rejected.Log) > 0:
	case errors.Is(err, os.ErrPermission):
		remedy = "run as the host's root, outside any user namespace, seccomp filter or kernel lockdown that forbids eBPF"
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("%s; %s", line, remedy)
}

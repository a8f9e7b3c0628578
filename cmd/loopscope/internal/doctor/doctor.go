// Package doctor says what this kernel and these privileges allow, by trying.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// finding is one line of the report.
type finding struct{ mark, subject, text string }

const (
	works   = "ok"
	limited = "limited"
	fails   = "FAILS"
)

// Examine writes a line for each thing that the agent needs. It returns the fault that keeps the
// agent from working at all, if there is one. It watches no process.
func Examine(out io.Writer) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	findings := []finding{{works, "kernel", "Linux " + unix.ByteSliceToString(system.Release[:]) + " on " + unix.ByteSliceToString(system.Machine[:])}}
	var fault error
	need := func(subject, text string, err error) {
		if err == nil {
			findings = append(findings, finding{works, subject, text})
			return
		}
		findings = append(findings, finding{fails, subject, err.Error()})
		if fault == nil {
			fault = err
		}
	}
	need("privilege", "may load eBPF probes", probes.Privileged())
	need("BTF", "the kernel describes its types", probes.HasBTF())
	need("/proc", "is this PID namespace's", probes.OwnProc())
	if fault == nil {
		text, more, err := tryProbes()
		need("probes", text, err)
		findings = append(findings, more...)
	}
	findings = append(findings, capabilities()...)

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", f.mark, f.subject, f.text) // Flush reports it
	}
	return errors.Join(fault, table.Flush())
}

func tryProbes() (string, []finding, error) {
	attached, err := probes.Attach(probes.Options{Threshold: instrument.DefaultThreshold, MaxLoops: 1})
	if err != nil {
		return "", nil, err
	}
	text := "attached with fentry, which costs other syscalls nothing"
	if refusal := attached.NoFentry(); refusal != nil {
		text = fmt.Sprintf("attached to the epoll tracepoints, which cost every syscall a little, since the kernel refuses fentry: %v", rootCause(refusal))
	}
	return text, []finding{tryUprobes(attached)}, attached.Close()
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// maySample tries a perf event on this very thread. Debian's and Ubuntu's kernels can refuse
// that even with CAP_PERFMON.
func maySample() bool {
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK, Bits: unix.PerfBitDisabled}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	return err == nil && unix.Close(fd) == nil
}

// Limits returns a line for each thing that the agent must do without, and how to get it.
func Limits() (lines []string) {
	for _, f := range capabilities() {
		if f.mark == limited {
			lines = append(lines, f.text)
		}
	}
	return lines
}

func capabilities() (findings []finding) {
	for _, c := range []struct {
		subject, has, lost, grant string
		ok                        bool
	}{
		{
			"names, stacks", "may read other users' processes",
			"other users' processes show only their short names, with no stacks or pools, and their hung loops are not found",
			"CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
			probes.Capable(unix.CAP_SYS_PTRACE) && (probes.Capable(unix.CAP_DAC_READ_SEARCH) || probes.Capable(unix.CAP_DAC_OVERRIDE)),
		},
		{
			"running stacks", "may sample a thread that is on a CPU", "a stall on the CPU has no stack",
			"CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2", maySample(),
		},
		{
			"deleted files", "may read a program that was replaced on disk",
			"frames in a library that was deleted or replaced on disk have no names",
			"CAP_CHECKPOINT_RESTORE", probes.Capable(unix.CAP_CHECKPOINT_RESTORE) || probes.Capable(unix.CAP_SYS_ADMIN),
		},
	} {
		if c.ok {
			findings = append(findings, finding{works, c.subject, c.has})
		} else {
			findings = append(findings, finding{limited, c.subject, c.lost + ": grant " + c.grant})
		}
	}
	return findings
}

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

const nobody = 65534

// asNobody runs a command without privilege, but for the capabilities named.
func asNobody(capabilities ...string) []string {
	set := strings.Join(append([]string{"-all"}, capabilities...), ",+")
	id := strconv.Itoa(nobody)
	return []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--inh-caps", set, "--ambient-caps", set, "--bounding-set", set, "--"}
}

// publish copies a program to where every user can run it.
func publish(t *testing.T, program string) string {
	path := filepath.Join(openFolder(t), filepath.Base(program))
	rig.Output(t, "install", "-m", "755", program, path)
	return path
}

func TestEachMistakeGetsOneLineWithItsRemedy(t *testing.T) {
	ls, self := publish(t, rig.Binary(t)), strconv.Itoa(startPuppet(t).pid)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close() //nolint:errcheck // never used
	threads, _ := filepath.Glob("/proc/self/task/*")
	thread := filepath.Base(threads[slices.IndexFunc(threads, func(s string) bool { return filepath.Base(s) != strconv.Itoa(os.Getpid()) })])
	hidingBTF := []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none /sys/kernel/btf && exec "$@"`, "sh"}

	for _, c := range []struct {
		command []string
		status  int
		remedy  string
	}{
		{append(asNobody(), ls, "watch", "--pid", self), 1, "run with sudo"},
		{append(asNobody(), ls, "agent", "--pid", self), 1, "run with sudo"},
		{append(hidingBTF, ls, "watch", "--pid", self), 1, "CONFIG_DEBUG_INFO_BTF"},
		{[]string{"unshare", "--pid", "--fork", ls, "run", "true"}, 1, "--mount-proc"},
		{[]string{ls, "watch", "--pid", "4194305"}, 1, "no running process has pid 4194305"},
		{[]string{ls, "watch", "--pid", thread}, 1, fmt.Sprint("the pid of its process, ", os.Getpid())},
		{[]string{ls, "watch", "--pid", "node"}, 2, "give a process id"},
		{[]string{ls, "watch"}, 2, "pid"},
		{[]string{ls, "watch", self}, 2, "--pid"},
		{[]string{ls, "run", "--max-loops", "0", "true"}, 1, "from 1 to"},
		{[]string{ls, "run", "./no-such-file"}, 127, "does not exist"},
		{[]string{ls, "wacth"}, 2, "watch"},
		{[]string{ls, "run", "--treshold", "1s", "true"}, 2, "run --help"},
		{[]string{ls, "run", "--threshold", "100", "true"}, 2, "such as 100ms"},
		{[]string{"env", "LOOPSCOPE_THRESHOLD=soon", ls, "run", "true"}, 2, "LOOPSCOPE_THRESHOLD"},
		{[]string{ls, "run", "--threshold", "1us", "true"}, 1, "at least 2ms"},
		{[]string{ls, "run", "--json", "/no/such/folder", "true"}, 1, "--json"},
		{[]string{ls, "run"}, 2, "after --"},
		{[]string{ls, "run", "no-such-command"}, 127, "not found"},
		{[]string{ls, "run", "/etc/passwd"}, 126, "permission denied"},
		{[]string{ls, "agent", "--cgroup", "/no/such", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}, 1, "/sys/fs/cgroup"},
		{[]string{ls, "agent", "--pid", self, "--listen", taken.Addr().String(), "--data-dir", t.TempDir()}, 1, "--listen"},
	} {
		p := rig.Start(t, rig.Command(c.command[0], c.command[1:]...))
		if status, text := p.Wait(), p.Output(); status != c.status || strings.Count(text, "\n") != 1 || !strings.Contains(text, c.remedy) {
			t.Errorf("%v: status %d and %q, want %d and %q", c.command, status, text, c.status, c.remedy)
		}
	}
}

// An agent that accepted one of these would watch everything, so it gets a host of its own.
func TestEmptyScopeIsRefused(t *testing.T) {
	h := newHost(t)
	agent := []string{rig.Binary(t), "agent", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}
	for _, flag := range []string{"pid", "cgroup", "include"} {
		variable := "LOOPSCOPE_" + strings.ToUpper(flag)
		for _, value := range []string{"", " ", ",", " , ", "\n"} {
			for name, command := range map[string][]string{
				"--" + flag: slices.Concat(agent, []string{"--" + flag, value}),
				variable:    slices.Concat([]string{"env", variable + "=" + value}, agent),
			} {
				p := h.start(command...)
				if first := p.Await("loopscope:"); !strings.Contains(first, name) || p.Wait() != 2 {
					t.Fatalf("%s %q: %s", name, value, first)
				}
			}
		}
	}
}

func TestRunPassesOnStreamsSignalsAndStatus(t *testing.T) {
	l := rig.StartLoopscope(t, nil, "run", "sh", "-c", `trap 'echo got HUP' HUP; trap 'exit 42' TERM; read -r line; echo "read $line" >&2; while :; do sleep 0.02; done`)
	l.Send("a line")
	l.Await("read a line")
	l.Signal(syscall.SIGHUP)
	l.Await("got HUP")
	if status := l.Stop(); status != 42 {
		t.Errorf("exit status %d, want 42", status)
	}
	if status := rig.StartLoopscope(t, nil, "run", "sh", "-c", "kill -KILL $$").Wait(); status != 137 {
		t.Errorf("exit status %d, want 137", status)
	}
}

func TestCtrlCEndsTheShellsLoop(t *testing.T) {
	shell := fmt.Sprintf(`for i in 1 2; do %s run sh -c 'echo started; exec sleep 5'; done`, rig.Binary(t))
	terminal := rig.Start(t, rig.Command("env", "SHELL=/bin/bash", "script", "-qec", shell, "/dev/null"))
	terminal.Await("started")
	terminal.Send("\x03")
	if terminal.Wait(); strings.Count(terminal.Output(), "started") != 1 {
		t.Error("the loop went on")
	}
}

func TestRunUnderSudoIsTheCaller(t *testing.T) {
	id := strconv.Itoa(nobody)
	l := rig.StartLoopscope(t, []string{"SUDO_UID=" + id, "SUDO_GID=" + id}, "run", "sh", "-c", `echo "I am $(id -u) $(id -G) $USER"`)
	if got, want := l.Await("I am"), id+" "+id+" nobody"; got != want {
		t.Errorf("the command runs as %s, want %s", got, want)
	}
}

func TestRunKeepsItsTokensAndDescriptors(t *testing.T) {
	id := strconv.Itoa(nobody)
	inherited := rig.Output(t, "sh", "-c", `echo $(ls /proc/self/fd)`)
	for _, sudo := range [][]string{nil, {"SUDO_UID=" + id, "SUDO_GID=" + id}} {
		environment := append(sudo, "LOOPSCOPE_TOKEN=secret-1", "LOOPSCOPE_METRICS_TOKEN=secret-2", "OTEL_EXPORTER_OTLP_HEADERS=a=b,",
			"OTEL_EXPORTER_OTLP_ENDPOINT="+otlptest.Start(t).URL)
		l := rig.StartLoopscope(t, environment, "run", "sh", "-c", `env | grep -e LOOPSCOPE -e OTEL; echo open: $(ls /proc/self/fd)`)
		l.Wait()
		if strings.Contains(l.Output(), "secret") || l.Await("OTEL_EXPORTER_OTLP_HEADERS=") != "a=b," {
			t.Errorf("with %v the command's environment is wrong", sudo)
		}
		if open := l.Await("open:"); open != inherited {
			t.Errorf("with %v the command has descriptors %s, want %s", sudo, open, inherited)
		}
	}
}

func TestFailOnStallAndTheTerminalsLines(t *testing.T) {
	environment := []string{"LOOPSCOPE_THRESHOLD= 250 ms", "LOOPSCOPE_FAIL_ON_STALL=true", "OTEL_SERVICE_NAME=a\x1b[2Jb"}
	for command, want := range map[string]int{"sleep 120": 0, "sleep 400": 3} {
		l := rig.StartLoopscope(t, environment, "run", puppetPath(t))
		adopt(t, l.Process).do(command)
		l.Send("exit 0")
		if status := l.Wait(); status != want {
			t.Errorf("%s: exit status %d, want %d", command, status, want)
		}
		lines := []string{`loopscope: a\x1b[2Jb (epoll `, "2 iterations in", ", no stalls"}
		for _, e := range l.Report().Latest(instrument.Stall) {
			lines[2] = e.Summary + "\n"
		}
		for _, line := range lines {
			if text := l.Output(); !strings.Contains(text, line) || strings.Contains(text, "\x1b") {
				t.Errorf("%q lacks %q", text, line)
			}
		}
	}
}

func TestKernelDoctor(t *testing.T) {
	text := rig.Output(t, rig.Binary(t), "doctor")
	if !strings.Contains(text, "attached") || strings.Contains(text, "FAILS") || rig.Guest() && !strings.Contains(text, "attached with fentry") {
		t.Error(text)
	}
}

// The capabilities are those of the systemd unit and the Helm chart.
func TestLeastPrivilege(t *testing.T) {
	ls, program := publish(t, rig.Binary(t)), publish(t, puppetPath(t))
	// A host has tracefs mounted. This one's is in a mount namespace of the test's own.
	tracefs := []string{"unshare", "--mount", "sh", "-c", `mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec "$@"`, "sh"}
	all := []string{"bpf", "perfmon", "dac_read_search", "sys_ptrace", "checkpoint_restore"}
	for _, capabilities := range [][]string{all, all[:3]} {
		wrapper := slices.Concat(tracefs, asNobody(capabilities...))
		p := adopt(t, rig.Start(t, rig.Command(program)))
		l := rig.Start(t, rig.Command(wrapper[0], append(wrapper[1:], ls, "watch", "--pid", strconv.Itoa(p.pid))...))
		l.Await("watching")
		p.do("read 400")
		whole := len(capabilities) == len(all)
		if verdict := l.Await("was stalled"); !strings.Contains(verdict, "blocked in read") || strings.Contains(verdict, "puppet.c") != whole {
			t.Errorf("with %v: %s", capabilities, verdict)
		}
		if text := rig.Output(t, append(wrapper, ls, "doctor")...); strings.Contains(text, "grant CAP_SYS_PTRACE") == whole {
			t.Errorf("with %v: %s", capabilities, text)
		}
	}
}

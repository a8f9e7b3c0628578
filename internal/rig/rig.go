// Package rig starts real programs and the real loopscope binary for end-to-end tests.
// Whatever it starts is ended, by its process group, when the test ends.
package rig

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long anything is waited for before a test fails.
const Patience = 30 * time.Second

// Python is the distribution's Python, which has its uvloop.
const Python = "/usr/bin/python3"

// Root returns the folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

func cache(parts ...string) string {
	folder, _ := os.UserCacheDir()
	return filepath.Join(append([]string{folder, "loopscope"}, parts...)...)
}

// Tool returns the path of something that scripts/setup installs, such as "node24/bin/node".
func Tool(t testing.TB, name string) string {
	t.Helper()
	path := cache("tools", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run scripts/setup", err)
	}
	return path
}

// The binaries have a fixed place for each checkout, so that they are linked anew only after a change.
var plainBuild, raceBuild = builder("plain", "CGO_ENABLED=0"), builder("race", "CGO_ENABLED=1", "-race")

func builder(name, variable string, flags ...string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		path := cache("test", fmt.Sprintf("%.6x", sha256.Sum256([]byte(Root()))), name, "loopscope")
		cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"./cmd/loopscope"})...)
		cmd.Dir, cmd.Env = Root(), append(os.Environ(), variable)
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build loopscope: %w\n%s", err, output)
		}
		return path, nil
	})
}

var build = plainBuild

// UnderRaceDetector runs tests again, with a loopscope that is built with -race. Any race fails them.
func UnderRaceDetector(t *testing.T, tests ...func(*testing.T)) {
	build = raceBuild
	defer func() { build = plainBuild }()
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], test)
	}
}

// Guest reports whether the test runs in an emulated machine. That has no compiler, so its
// programs are built beforehand and put in /bin.
func Guest() bool { return os.Getenv("RIG_GUEST") != "" }

// Binary builds loopscope, once, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	if Guest() {
		return "/bin/loopscope"
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Compile builds a C program with optimization and debug information, and returns its path.
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
	if Guest() {
		return "/bin/" + name
	}
	program := filepath.Join(t.TempDir(), name)
	Output(t, append([]string{"gcc", "-O2", "-g", "-o", program, source}, flags...)...)
	return program
}

// Command is exec.Command with an environment that cannot steer loopscope or send its data anywhere.
func Command(name string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(name, arguments...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SUDO_") || strings.HasPrefix(variable, "OTEL_") || strings.HasPrefix(variable, "LOOPSCOPE_")
	})
	cmd.Env = append(cmd.Env, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	return cmd
}

// Output runs a command to its end, which must be a success, and returns what it printed.
func Output(t testing.TB, command ...string) string {
	t.Helper()
	text, err := Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, text)
	}
	return strings.TrimSpace(string(text))
}

// Process is a program that a test has started.
type Process struct {
	*exec.Cmd
	t      testing.TB
	output output
	input  *os.File
	ended  chan struct{}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

// Start starts cmd with its output collected and its input open to [Process.Send].
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, ended: make(chan struct{})}
	stdin, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay, p.input = stdin, &p.output, &p.output, time.Second, input
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Pdeathsig = true, syscall.SIGKILL
	if err := errors.Join(cmd.Start(), stdin.Close()); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the status says it all
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.Running() { // else its id may be another's by now
			_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
			<-p.ended
		}
		_ = input.Close()
		if _, race, found := strings.Cut(p.Output(), "WARNING: DATA RACE"); found {
			t.Errorf("%s has a data race:%.6000s", cmd, race)
		}
		if t.Failed() {
			text := p.Output()
			t.Logf("%s printed:\n%s", cmd, text[max(len(text)-6000, 0):])
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.Process.Pid }

// Running reports whether the process has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Output returns all that the process has printed so far, on either stream.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Send writes a line to the process's input.
func (p *Process) Send(line string) {
	p.t.Helper()
	if _, err := fmt.Fprintln(p.input, line); err != nil {
		p.t.Fatal(err)
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// Await waits for a whole line that holds the text, and returns what follows the text in it.
func (p *Process) Await(text string) (rest string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s to print %q", filepath.Base(p.Path), text), func() (whole bool) {
		ended := !p.Running()
		_, rest, _ = strings.Cut(p.Output(), text)
		if rest, _, whole = strings.Cut(rest, "\n"); ended && !whole {
			p.t.Fatalf("%s ended without printing %q", filepath.Base(p.Path), text)
		}
		return whole
	})
	return strings.TrimSpace(rest)
}

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * Patience):
		p.t.Fatalf("%s did not end", p.Cmd)
	}
	return p.ProcessState.ExitCode()
}

// Stop asks the process to end, and returns its exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Eventually waits for a condition, which what describes.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

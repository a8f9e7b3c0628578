// Package launch runs a command as if loopscope were not in between.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Error says that a command cannot be started.
type Error struct {
	error
	// Status is what a shell would exit with: 127 for not found, and otherwise 126.
	Status int
}

func startError(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &Error{fmt.Errorf("cannot run %q: it, or the interpreter that it names, does not exist", name), 127}
	}
	if errors.Is(err, exec.ErrNotFound) {
		return &Error{fmt.Errorf("command %q not found: give its full path, since sudo resets PATH", name), 127}
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &Error{fmt.Errorf("cannot run %q: %w", name, err), 126}
}

// Command is a command that has been found and can be run.
type Command struct {
	cmd *exec.Cmd

	// AskedToEnd is set by Run if it got SIGINT or SIGTERM, or the command died of a signal.
	AskedToEnd bool
	// Interrupted is set by Run if the command died of Ctrl-C at a terminal.
	Interrupted bool
}

// Prepare finds a command. It gets the environment as it is now, but for loopscope's tokens.
// Under sudo, it will run as the user who called sudo.
func Prepare(arguments []string) (*Command, error) {
	path, err := exec.LookPath(arguments[0])
	if err != nil {
		return nil, startError(arguments[0], err)
	}
	cmd := &exec.Cmd{Path: path, Args: arguments, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.Env = slices.DeleteFunc(os.Environ(), isToken)
	caller, err := SudoCaller()
	if err != nil {
		return nil, err
	}
	if caller != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &caller.Credential}
		cmd.Env = append(cmd.Env, caller.environment...)
	}
	return &Command{cmd: cmd}, nil
}

// isToken reports whether an entry of the environment is a secret that is loopscope's alone. The
// OTEL_* variables are not: the caller sets them for the command's own telemetry too.
func isToken(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return name == "LOOPSCOPE_TOKEN" || name == "LOOPSCOPE_METRICS_TOKEN"
}

var passedOn = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH,
}

// Run runs the command to its end, passing on the signals that this process gets. It returns
// the command's exit status, or 128 plus the number of the signal that ended it.
func (c *Command) Run() (status int, err error) {
	signals := make(chan os.Signal, 16)
	for _, s := range passedOn {
		if !signal.Ignored(s) { // as under nohup, which the command then inherits
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := c.cmd.Start(); err != nil {
		return 0, startError(c.cmd.Args[0], err)
	}

	ended := make(chan error, 1)
	go func() { ended <- c.cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			if s == unix.SIGINT || s == unix.SIGTERM {
				c.AskedToEnd = true
			}
			if !fromTerminal(s) {
				_ = c.cmd.Process.Signal(s) // fails only if the command has ended
			}
		case err := <-ended:
			if c.cmd.ProcessState == nil {
				return 0, err
			}
			how := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
			if how.Signaled() {
				c.AskedToEnd = true
				c.Interrupted = how.Signal() == unix.SIGINT && fromTerminal(unix.SIGINT)
				return 128 + int(how.Signal()), nil
			}
			return how.ExitStatus(), nil
		}
	}
}

// DieOfInterrupt ends this process by SIGINT. Only then does a shell give up the script or the
// loop that it was in.
func DieOfInterrupt() {
	signal.Reset(unix.SIGINT)
	_ = unix.Kill(os.Getpid(), unix.SIGINT) // one may always signal oneself
	time.Sleep(time.Second)
}

// fromTerminal reports whether a signal is one that the terminal sends to the whole foreground
// job. The command has then had it already, and many take a second Ctrl-C for "quit at once".
func fromTerminal(s os.Signal) bool {
	if s != unix.SIGINT && s != unix.SIGQUIT && s != unix.SIGWINCH {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close() //nolint:errcheck // only asked
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}

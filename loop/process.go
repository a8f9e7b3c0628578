package loop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
)

// Pipes says which of a child's standard streams to connect to the loop.
type Pipes struct{ Stdin, Stdout, Stderr bool }

// Process is a child process. It closes itself when the child has exited. Closing it earlier
// leaves the child running; that is still reaped, but the loop is not told.
type Process struct {
	async
	// Stdin, Stdout and Stderr are nil unless they were asked for. They are handles of their own,
	// to be closed apart, and may have data left when the child has exited.
	Stdin, Stdout, Stderr *Stream

	cmd *exec.Cmd
}

// Spawn starts cmd, and calls exit with what its Wait returns, after the other callbacks of the poll
// phase. From then on, cmd.ProcessState may be read.
func (l *Loop) Spawn(cmd *exec.Cmd, pipes Pipes, exit func(error)) (*Process, error) {
	if err := l.accepts("spawn", exit != nil); err != nil {
		return nil, err
	}
	if pipes.Stdin && cmd.Stdin != nil || pipes.Stdout && cmd.Stdout != nil || pipes.Stderr && cmd.Stderr != nil {
		return nil, errors.New("spawn: a stream that is to be piped is already set in the command")
	}
	p := &Process{cmd: cmd}
	var failure error
	var files []*os.File
	pipe := func(stream **Stream, childReads bool) (theirs *os.File) {
		ours, theirs, err := os.Pipe()
		if err == nil {
			if files = append(files, ours, theirs); childReads {
				ours, theirs = theirs, ours
			}
			*stream, err = l.OpenStream(ours)
		}
		failure = errors.Join(failure, err)
		return theirs
	}
	if pipes.Stdin {
		cmd.Stdin = pipe(&p.Stdin, true)
	}
	if pipes.Stdout {
		cmd.Stdout = pipe(&p.Stdout, false)
	}
	if pipes.Stderr {
		cmd.Stderr = pipe(&p.Stderr, false)
	}
	if failure == nil {
		failure = cmd.Start()
	}
	for _, f := range files {
		_ = f.Close() // the child and the streams have their own
	}
	if failure != nil {
		for _, s := range []*Stream{p.Stdin, p.Stdout, p.Stderr} {
			if s != nil {
				s.Close()
			}
		}
		return nil, fmt.Errorf("spawn: %w", failure)
	}

	var result error
	p.start(l, record.Process, p, &l.late, meter.PC(exit), func() {
		p.Close()
		exit(result)
	})
	go func() {
		result = cmd.Wait()
		p.send()
	}()
	return p, nil
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the child a signal. Once that has exited, it returns [os.ErrProcessDone].
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

func (p *Process) String() string { return p.describe(fmt.Sprintf("%d, %s", p.PID(), p.cmd.Path)) }

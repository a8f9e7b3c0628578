// Package stacks tests that loopscope names the cause of a stall and the line to blame.
package stacks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// length is how long a stall is, in milliseconds, unless a test says otherwise.
const length = 250

// patient is a program under "loopscope run" that stalls on command.
type patient struct {
	*rig.Loopscope
	source   string
	commands int
}

func source(name string) string { return filepath.Join(rig.Root(), "e2e/stacks/testdata", name) }

func admit(t *testing.T, source string, command ...string) *patient {
	t.Helper()
	inScratch := append([]string{"--", "env", "--chdir", t.TempDir()}, command...)
	p := &patient{Loopscope: rig.StartLoopscope(t, nil, "run", inScratch...), source: source}
	p.Await("ready")
	raisePriority(p.PID())
	return p
}

// raisePriority asks for more of the CPU for a process's session, where the kernel shares it by
// session. Otherwise other work on the machine would make a stall's cause "preempted".
func raisePriority(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", pid), []byte("-15"), 0)
}

// stall has the program stall, and returns the last report of it. Every subject holds its loop for
// ms at least, so a shorter stretch is something else that it did, or was measured wrongly.
func (p *patient) stall(t *testing.T, name string, ms int) instrument.Event {
	t.Helper()
	p.commands++
	command, sent := fmt.Sprintf("%s %d #%d", name, ms, p.commands), time.Now()
	p.Send(command)
	p.Await("done " + command)
	return p.AwaitEvent("the end of "+name, func(e instrument.Event) bool {
		ended := e.Type == instrument.Stall && e.State == instrument.Ended
		return ended && e.DurationMS >= float64(ms) && e.Start.Add(e.Duration()).After(sent.Add(time.Duration(ms)*time.Millisecond))
	})
}

// diagnosis is what a stall's report must say. The function is also the name of the stall.
type diagnosis struct {
	function string
	cause    instrument.Cause
	// syscall is one of several names, separated by spaces, and target the end of the target.
	syscall, target string
}

func culprit(t *testing.T, source, function string) instrument.Frame {
	t.Helper()
	text, err := os.ReadFile(source)
	line := 1 + slices.IndexFunc(strings.Split(string(text), "\n"), func(line string) bool { return strings.HasSuffix(line, "culprit "+function) })
	if err != nil || line == 0 {
		t.Fatalf("%s does not mark %s: %v", source, function, err)
	}
	return instrument.Frame{Function: function, File: source, Line: line}
}

func (p *patient) check(t *testing.T, e instrument.Event, want diagnosis) {
	t.Helper()
	frame := culprit(t, p.source, want.function)
	if got := e.Culprit(); got == nil || got.String() != frame.String() || got.File != frame.File || !strings.Contains(e.Summary, frame.String()) {
		t.Errorf("%q (%s), want it to blame %v; the stack is %v", e.Summary, e.StackNote, frame, e.Stack)
	}
	if e.Cause != want.cause {
		t.Errorf("the cause is %s (%v), want %s", e.Cause, e.Breakdown, want.cause)
	}
	if want.target == "printed" {
		output := p.Output()
		want.target, _, _ = strings.Cut(output[strings.LastIndex(output, "target ")+len("target "):], "\n")
	}
	if want.syscall != "" && !slices.Contains(strings.Fields(want.syscall), e.Syscall) || !strings.HasSuffix(e.Target, want.target) {
		t.Errorf("blocked in %s(%s), want %s(%s)", e.Syscall, e.Target, want.syscall, want.target)
	}
	var sum float64
	for _, ms := range e.Breakdown {
		sum += ms
	}
	if len(e.Samples) == 0 || sum < e.DurationMS-1 || sum > e.DurationMS+1 {
		t.Errorf("%d stacks in the profile, and %v for %v ms", len(e.Samples), e.Breakdown, e.DurationMS)
	}
}

func (p *patient) diagnose(t *testing.T, cases ...diagnosis) {
	t.Helper()
	for _, want := range cases {
		t.Run(want.function, func(t *testing.T) { p.check(t, p.stall(t, want.function, length), want) })
	}
}

// expectManyCallbacks checks stalls whose callbacks all call one function.
func (p *patient) expectManyCallbacks(t *testing.T, function string, names ...string) {
	t.Helper()
	for _, name := range names {
		if e := p.stall(t, name, length); !e.ManyCallbacks || e.Culprit().Function != function || !strings.Contains(e.Summary, "many short callbacks") {
			t.Errorf("%s: %q, want many callbacks of %s", name, e.Summary, function)
		}
	}
}

// expectQuietEnd sends a command after which the program leaves its loop, and works on for long.
func (p *patient) expectQuietEnd(t *testing.T, command string) {
	t.Helper()
	sent := time.Now()
	p.Send(command)
	if status := p.Wait(); status != 0 || time.Since(sent) < 400*time.Millisecond {
		t.Errorf("exit status %d after %v", status, time.Since(sent))
	}
	for _, e := range p.Report().Latest(instrument.Stall) {
		if e.Start.After(sent.Add(-5 * time.Millisecond)) {
			t.Errorf("after its loop had stopped: %s", e.Summary)
		}
	}
}

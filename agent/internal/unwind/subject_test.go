package unwind_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// shared saves the tests from loading each runtime's tables again and again.
var shared = runtimes.NewUnwinder()

// subject is a test program that holds one of its threads, whose id it has printed.
type subject struct {
	*unwind.Thread
	t       *testing.T
	process *unwind.Process
	tid     int
	program *rig.Process
}

func start(t *testing.T, u *unwind.Unwinder, command ...string) *subject {
	t.Helper()
	program := rig.Start(t, rig.Command(command[0], command[1:]...))
	tid, err := strconv.Atoi(program.Await("thread "))
	must(t, err)
	return attach(t, u, program, program.PID(), tid)
}

func attach(t *testing.T, u *unwind.Unwinder, program *rig.Process, pid, tid int) *subject {
	t.Helper()
	process := u.Open(pid, native.Epoll)
	thread := process.Thread(tid)
	t.Cleanup(func() { must(t, errors.Join(thread.Close(), process.Close())) })
	return &subject{thread, t, process, tid, program}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// until returns the first sample that passes a test.
func (s *subject) until(what string, passes func(unwind.Sample) bool) unwind.Sample {
	s.t.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(time.Millisecond) {
		sample, err := s.Sample()
		if err == nil && passes(sample) {
			return sample
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("no sample shows %s; the last: %v, %q, %v", what, err, sample.Reason, sample.Frames)
		}
	}
}

// marked returns the frames that a source file's "at NAME" comments describe.
func marked(t *testing.T, source string, functions ...string) (frames []instrument.Frame) {
	t.Helper()
	text, err := os.ReadFile(source)
	must(t, err)
	file, err := filepath.Abs(source)
	must(t, err)
	lines := strings.Split(string(text), "\n")
	for _, function := range functions {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(strings.TrimSpace(line), " at "+function) })
		if i < 0 {
			t.Fatalf("%s does not mark %s", source, function)
		}
		frames = append(frames, instrument.Frame{Function: function, File: file, Line: i + 1})
	}
	return frames
}

func begins(s unwind.Sample, want []instrument.Frame) bool {
	var own []instrument.Frame
	for _, f := range s.Frames {
		if f.User {
			own = append(own, instrument.Frame{Function: f.Function, File: f.File, Line: f.Line})
		}
	}
	return s.Complete && s.Reason == "" && len(own) >= len(want) && slices.Equal(own[:len(want)], want)
}

// expect waits for a whole stack whose innermost frames of the user's are the wanted ones.
func (s *subject) expect(want []instrument.Frame) unwind.Sample {
	s.t.Helper()
	return s.until(fmt.Sprint(want), func(sample unwind.Sample) bool { return begins(sample, want) })
}

// expectOften is expect for code that moves. The wanted stack must come again and again, which
// takes long enough for a JIT to reach its last tier, and no sample may put a wanted function on
// a line outside it.
func (s *subject) expectOften(want []instrument.Frame) {
	s.t.Helper()
	const functionLength = 4
	hits := 0
	s.until(fmt.Sprint(want, " often"), func(sample unwind.Sample) bool {
		for _, f := range sample.Frames {
			for _, w := range want {
				if f.Function == w.Function && (f.File != w.File || f.Line > w.Line+1 || f.Line < w.Line-functionLength) {
					s.t.Fatalf("%v is not in that function: %v", f, sample.Frames)
				}
			}
		}
		if begins(sample, want) {
			hits++
		}
		return hits == 60
	})
}

func has(s unwind.Sample, function string) bool {
	return slices.ContainsFunc(slices.Concat(s.Frames, s.Outer), func(f instrument.Frame) bool { return f.Function == function })
}

// withoutIterator returns an unwinder that sees blocked threads as on a kernel before 6.1.
func withoutIterator(t *testing.T) *unwind.Unwinder {
	u := unwind.NewWithoutIterator(node.Runtime.Interpreter(), python.Asyncio.Interpreter())
	t.Cleanup(func() { must(t, u.Close()) })
	return u
}

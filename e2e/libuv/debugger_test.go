package libuv_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// debugger is a gdb that is attached to a process.
type debugger struct {
	*rig.Process
	commands int
}

func debug(t *testing.T, pid int) *debugger {
	d := &debugger{Process: rig.Start(t, rig.Command("gdb", "-q", "-nx", "--readnever", "-iex", "set debuginfod enabled off", "-p", strconv.Itoa(pid)))}
	d.do("set breakpoint always-inserted on")
	return d
}

// do runs a command, and waits until it and all before it are done.
func (d *debugger) do(command string) {
	d.commands++
	d.Send(fmt.Sprintf("%s\necho done %d.\\n", command, d.commands))
	d.Await(fmt.Sprintf("done %d.", d.commands))
}

// privateBuild is subject.c with a libuv that no other process has mapped.
func privateBuild(t *testing.T) string {
	prefix, folder := rig.Tool(t, "libuv"), t.TempDir()
	rig.Output(t, "cp", "-L", prefix+"/lib/libuv.so.1", folder)
	return rig.Compile(t, "testdata/subject.c", "-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+folder, "-luv")
}

func keptOut(l instrument.Summary) bool {
	return strings.Contains(l.PhaseNote, "debugger") && l.Pool != nil && strings.Contains(l.Pool.Note, "debugger")
}

func timed(l instrument.Summary) bool {
	return l.PhaseShare > 0 && l.PhaseNote == "" && l.Pool != nil && l.Pool.Share > 0 && !strings.Contains(l.Pool.Note, "debugger")
}

func TestDebuggerArrivesAndTheWatchEnds(t *testing.T) {
	node := filepath.Join(t.TempDir(), "node")
	rig.Output(t, "cp", rig.Output(t, "node", "-p", "process.execPath"), node)
	eachMechanism(t, func(t *testing.T, mechanism string) {
		s := start(t, node, "testdata/subject.js").watch(mechanism)
		gdb := debug(t, s.PID())
		s.agent.AwaitLoop("the uprobes to go", keptOut)
		gdb.do("break uv_queue_work")
		s.agent.Signal(syscall.SIGKILL)
		s.agent.Wait()
		gdb.do("detach")
		s.do("random")
	})
}

func TestDebuggerWasThereFirst(t *testing.T) {
	eachMechanism(t, func(t *testing.T, mechanism string) {
		s := start(t, privateBuild(t))
		gdb := debug(t, s.PID())
		gdb.do("break uv_queue_work")
		debugged := code(t, s.PID())
		gdb.Send("continue")
		s.attach(nil, mechanism)
		s.agent.AwaitLoop("the uprobes to be kept out", keptOut)
		equal(t, "whether the code is as the debugger left it", bytes.Equal(code(t, s.PID()), debugged), true)

		s.Send("fill")
		gdb.Await("hit Breakpoint 1")
		gdb.do("detach")
		s.agent.AwaitLoop("the timing to begin", timed)
		s.do("release")
	})
}

func TestTracerStartedTheProgram(t *testing.T) {
	s := start(t, "strace", "-f", "-o", os.DevNull, privateBuild(t)).attach(nil)
	equal(t, "the share timed", s.agent.AwaitLoop("the uprobes to be kept out", keptOut).PhaseShare, 0)
}

// The agent is held back here, so the debugger is sure to take a uprobe for the program's code.
func TestDebuggerIsQuickerThanTheAgent(t *testing.T) {
	eachMechanism(t, func(t *testing.T, mechanism string) {
		s := start(t, privateBuild(t))
		clean := code(t, s.PID())
		s.watch(mechanism).agent.Signal(syscall.SIGSTOP)
		gdb := debug(t, s.PID())
		gdb.do("break *uv_cancel")
		gdb.Send("continue")
		s.do("random")
		s.agent.Signal(syscall.SIGCONT)
		s.agent.AwaitLoop("the uprobes to go", keptOut)
		equal(t, "whether the code is clean", bytes.Equal(code(t, s.PID()), clean), true)

		s.Signal(syscall.SIGINT) // which the debugger takes
		s.Send("fill")
		gdb.do("detach")
		s.agent.AwaitLoop("the timing to go on", timed)
		s.do("release")
		s.agent.Stop()
		rig.Eventually(t, "the copied breakpoint to go", func() bool { return bytes.Equal(code(t, s.PID()), clean) })
	})
}

// The agent's /proc does not show this tracer, and the thread that it traces is not the loop's.
func TestTracerOfOneThreadFromAnOuterNamespace(t *testing.T) {
	data := filepath.Join(t.TempDir(), "data")
	inside := rig.Start(t, rig.Command("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", privateBuild(t)))
	inside.Await("done starting")
	pid, _ := strconv.Atoi(rig.Output(t, "cat", fmt.Sprintf("/proc/%d/task/%[1]d/children", inside.PID())))
	clean := code(t, pid)
	rig.Start(t, rig.Command("nsenter", "--pid", "--mount", "--target", strconv.Itoa(pid),
		rig.Binary(t), "agent", "--pid", "1", "--listen", "127.0.0.1:0", "--data-dir", data))
	isClean := func() bool { return bytes.Equal(code(t, pid), clean) }
	rig.Eventually(t, "the uprobes to come", func() bool { return !isClean() })

	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	worker := threads[slices.IndexFunc(threads, func(e os.DirEntry) bool { return e.Name() != strconv.Itoa(pid) })]
	strace := rig.Start(t, rig.Command("strace", "-p", worker.Name()))
	rig.Eventually(t, "the uprobes to go", isClean)
	strace.Stop()
	rig.Eventually(t, "the uprobes to come back", func() bool { return !isClean() })
}

func TestDebuggerOnAForkThatInheritedTheUprobes(t *testing.T) {
	s := start(t, privateBuild(t))
	clean := code(t, s.PID())
	s.watch().Send("fork")
	child, _ := strconv.Atoi(s.Await("forked "))
	equal(t, "whether the child's code is clean", bytes.Equal(code(t, child), clean), false)
	debug(t, child)
	s.agent.AwaitLoop("the uprobes to go", keptOut)
	equal(t, "whether the child's code is clean", bytes.Equal(code(t, child), clean), true)
}

// While the neighbour had uprobes, the kernel would take the debugger's breakpoint for one of them.
func TestBreakpointWorksBesideAWatchedNeighbour(t *testing.T) {
	program := privateBuild(t)
	s, neighbour, stranger := start(t, program), start(t, program), start(t, privateBuild(t))
	s.attach(nil, "--pid", strconv.Itoa(neighbour.PID()), "--pid", strconv.Itoa(stranger.PID()))
	await := func(what string, state func(instrument.Summary) bool, subjects ...*subject) {
		for _, other := range subjects {
			s.agent.AwaitLoop(what, func(l instrument.Summary) bool { return l.PID == other.PID() && state(l) })
		}
	}
	await("the timing to begin", timed, s, neighbour, stranger)
	gdb := debug(t, s.PID())
	await("the uprobes to go", keptOut, s, neighbour)
	await("another file to keep its uprobes", timed, stranger)

	gdb.do("break *uv_cancel")
	gdb.Send("continue")
	s.Send("fill")
	gdb.Await("hit Breakpoint 1")
	gdb.do("detach")
	await("the timing to go on", timed, s, neighbour)
}

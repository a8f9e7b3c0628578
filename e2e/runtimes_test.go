package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func runScript(t *testing.T, program ...string) (*rig.Loopscope, *puppet) {
	l := rig.StartLoopscope(t, nil, "run", append([]string{"--"}, program...)...)
	return l, adopt(t, l.Process)
}

// The product's main job: three unmodified programs, already running, and one of them blocks.
func TestAgentShowsNodeRedisAndAsyncio(t *testing.T) {
	const secret = "hunter2"
	h, socket := newHost(t), filepath.Join(t.TempDir(), "redis.sock")
	node := adopt(t, h.start("env", "PASSWORD="+secret, "OTEL_SERVICE_NAME=checkout", "node", "testdata/puppet.js", "--token", secret))
	python := adopt(t, h.start(rig.Python, "testdata/puppet.py", secret))
	h.start("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes", "--masterauth", secret).Await("Server initialized")

	a := h.agent()
	for _, want := range []instrument.Identity{
		{Service: "checkout", Script: "puppet.js", Runtime: "node", RuntimeVersion: rig.Output(t, "node", "-p", "process.versions.node")},
		{Service: "puppet", Script: "puppet.py", Runtime: "python", RuntimeVersion: strings.TrimPrefix(rig.Output(t, rig.Python, "-V"), "Python ")},
		{Service: "redis-server", Runtime: "redis"},
	} {
		got := a.AwaitLoop(want.Runtime, func(loop instrument.Summary) bool { return loop.Runtime == want.Runtime })
		if got.Service != want.Service || got.Script != want.Script || got.RuntimeVersion != want.RuntimeVersion || got.Quiet {
			t.Errorf("named %+v, want %+v", got.Identity, want)
		}
	}

	node.begin("cpu 60000")
	python.begin("sleep 60000")
	rig.Start(t, rig.Command("redis-cli", "-s", socket, "debug", "sleep", "60"))
	for _, runtime := range []string{"node", "python", "redis"} {
		a.AwaitLoop(runtime+" to be stalled", func(loop instrument.Summary) bool {
			return loop.Runtime == runtime && loop.Liveness == instrument.LiveStalled
		})
	}
	var loops, events json.RawMessage
	a.Get("/api/v1/loops", &loops)
	a.Get("/api/v1/events", &events)
	if all := string(loops) + string(events) + a.Output(); strings.Contains(all, secret) || strings.Contains(a.Output(), a.Token) {
		t.Errorf("a secret has got out: %s", all)
	}
	if len(a.Loops()) != 3 {
		t.Errorf("want three loops: %+v", a.Loops())
	}
}

func TestNodeHasItsMainAndWorkerLoopsOnly(t *testing.T) {
	l, p := runScript(t, "node", "testdata/puppet.js")
	p.do("watchdog 3")
	p.do("busy 1500")
	p.do("worker 300")
	e := l.AwaitEvent("the worker's stall", func(e instrument.Event) bool { return e.State == instrument.Ended })
	if !strings.HasPrefix(e.Thread, "worker") {
		t.Errorf("%s", e.Summary)
	}
	if e = awaitStall(t, l, p.do("nested 400")); e.Cause != instrument.CauseChild {
		t.Errorf("%s", e.Summary)
	}
	if r := end(t, l); len(r.Loops) != 2 || len(r.Latest(instrument.Stall)) != 2 || len(r.Latest(instrument.Spin)) != 0 {
		t.Errorf("%d loops, want 2; events %+v", len(r.Loops), r.Events)
	}
}

func TestNodesDoublePollIsOneIteration(t *testing.T) {
	l, p := runScript(t, "node", "testdata/puppet.js")
	p.do("timers 100")
	// A timer that is due less than a millisecond after the poll takes one more turn.
	loop := onlyLoop(t, end(t, l))
	if loop.Iterations < 100 || loop.Iterations > loop.Poll.Finite+loop.Poll.Infinite+30 {
		t.Errorf("%d iterations for 100 timers: %+v", loop.Iterations, loop.Poll)
	}
}

func TestNodeFoundWithAnIdleWorkerInANestedLoop(t *testing.T) {
	p := adopt(t, rig.Start(t, rig.Command("node", "testdata/puppet.js")))
	p.do("worker 0")
	p.do("timers 100")
	p.begin("nested 60000")
	rig.Eventually(t, "the child", func() bool { return exec.Command("pgrep", "-P", strconv.Itoa(p.pid)).Run() == nil })

	l := watch(t, p.pid)
	if e := l.AwaitEvent("the hang", ongoing(instrument.CauseChild)); !e.BeganBeforeAttach || e.TID != p.pid {
		t.Errorf("%+v", e)
	}
	l.Stop()
	if r := l.Report(); len(r.Loops) != 2 {
		t.Errorf("want the main loop and the worker's: %+v", r.Loops)
	}
}

func TestInterpretedSpins(t *testing.T) {
	for _, program := range [][]string{{"node", "testdata/puppet.js"}, {rig.Python, "testdata/puppet.py"}} {
		p := adopt(t, rig.Start(t, rig.Command(program[0], program[1:]...)))
		l := watch(t, p.pid)
		p.begin("spin 60000")
		first := l.AwaitEvent("a spin of "+program[0], func(e instrument.Event) bool { return e.Type == instrument.Spin })
		time.Sleep(500 * time.Millisecond)
		l.Stop()
		if last := l.Report().Latest(instrument.Spin)[0]; last.DurationMS <= first.DurationMS {
			t.Errorf("the last report has no more than the first: %s", last.Summary)
		}
		p.Signal(syscall.SIGKILL)
	}
}

func TestAsyncioBetweenLoopsIsNoStall(t *testing.T) {
	for _, mode := range []string{"close", "keep-open"} {
		l, p := runScript(t, rig.Python, "testdata/puppet.py", mode)
		time.Sleep(500 * time.Millisecond)
		p.do("leave 400")
		awaitStall(t, l, p.do("sleep 300"))
		r := end(t, l)
		if loop := onlyLoop(t, r); len(r.Latest(instrument.Stall)) != 1 || loop.Stretches.TotalMS > 390 {
			t.Errorf("%s: busy for %g ms, with events %+v", mode, loop.Stretches.TotalMS, r.Events)
		}
	}
}

func TestHandwrittenPythonLoopStalls(t *testing.T) {
	r, _ := rig.Run(t, rig.Python, "testdata/handwritten.py", "0.3")
	if stalls := r.Latest(instrument.Stall); len(stalls) != 1 || stalls[0].Cause != instrument.CauseSleep {
		t.Errorf("%+v", stalls)
	}

	hung := rig.Start(t, rig.Command(rig.Python, "testdata/handwritten.py", "60"))
	hung.Await("stalling")
	watch(t, hung.PID()).AwaitEvent("the hang", ongoing(instrument.CauseSleep))
}

func TestForkedPythonChildrenAreNotHung(t *testing.T) {
	parent := rig.Start(t, rig.Command(rig.Python, "testdata/forked.py"))
	parent.Await("ready")
	l := watch(t, parent.PID(), "--duration", "1s")
	l.Wait()
	r := l.Report()
	if expectNoEvents(t, r); len(r.Loops) != 2 {
		t.Errorf("want the parent's loop and one child's: %+v", r.Loops)
	}
}

func TestGoProgramIsOneSharedPoller(t *testing.T) {
	program := filepath.Join(t.TempDir(), "goserver")
	rig.Output(t, "go", "build", "-o", program, "./testdata/goserver")
	r, _ := rig.Run(t, program)
	expectNoEvents(t, r)
	if loop := onlyLoop(t, r); !loop.SharedPoller || loop.Runtime != "go" || loop.Iterations == 0 {
		t.Errorf("%+v", loop)
	}
}

func TestPostgresSlowQueryIsNoStall(t *testing.T) {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	account, err := user.Lookup("postgres")
	if err != nil || len(servers) == 0 {
		t.Fatalf("no PostgreSQL (%v): run scripts/setup", err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	data := openFolder(t)
	if err := os.Chown(data, uid, gid); err != nil {
		t.Fatal(err)
	}
	start := func(program string, arguments ...string) *rig.Process {
		cmd := rig.Command(filepath.Join(servers[0], program), arguments...)
		cmd.Dir, cmd.SysProcAttr = data, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
		return rig.Start(t, cmd)
	}
	if status := start("initdb", "--no-sync", "--no-locale", "-D", data).Wait(); status != 0 {
		t.Fatalf("initdb: exit status %d", status)
	}
	server := start("postgres", "-D", data, "-k", data, "-c", "listen_addresses=", "-c", "fsync=off")
	server.Await("ready to accept")

	l := watch(t, server.PID())
	const slow = "do $$ begin while clock_timestamp() < statement_timestamp() + '400 ms' loop end loop; end $$"
	if status := start("psql", "-h", data, "-c", `\! sleep 0.1`, "-c", slow, "-c", `\! sleep 0.1`, "-c", "select 1", "postgres").Wait(); status != 0 {
		t.Fatalf("psql: exit status %d", status)
	}
	server.Stop()
	l.Wait()
	r := l.Report()
	expectNoEvents(t, r)
	if !slices.ContainsFunc(r.Loops, func(s instrument.Summary) bool { return s.Runtime == "postgres" && s.Quiet && s.Lag.MaxMS >= 400 }) {
		t.Errorf("the backend is not listed: %+v", r.Loops)
	}
}

// openFolder returns a temporary folder that every user can reach and write to.
func openFolder(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "loopscope-test")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(folder) })
		err = os.Chmod(folder, 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

package runtimes

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/runtimes/node"
	"github.com/loopscope/loopscope/agent/internal/runtimes/python"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

func TestScriptIsFoundAndNoOtherArgument(t *testing.T) {
	files := []string{"server.js", "app.py", "hook.js", ".env", "/srv/my app/run", "secret.pem"}
	for line, want := range map[string]string{
		"node server.js --password hunter2":                "server.js",
		"node server":                                      "server",
		"node /srv/my~app/run":                             "/srv/my app/run",
		"node -r hook.js --env-file .env server.js":        "server.js",
		"node --max-old-space-size=4096 -- server.js":      "server.js",
		"node --some-new-option hunter2 server.js":         "server.js",
		"node moved.mjs secret.pem":                        "moved.mjs",
		"node gone secret.pem":                             "",
		"node -e connect('hunter2') secret.pem":            "",
		"node --eval=connect('hunter2') secret.pem":        "",
		"node - secret.pem":                                "",
		"python -u -X dev -W ignore app.py --token secret": "app.py",
		"python -m uvicorn main:app":                       "uvicorn",
		"python -Ompkg.worker hunter2":                     "pkg.worker",
		"python -uc connect('hunter2') secret.pem":         "",
		"python -cconnect('hunter2') secret.pem":           "",
	} {
		arguments := strings.Fields(line)
		for i := range arguments {
			arguments[i] = strings.ReplaceAll(arguments[i], "~", " ")
		}
		got, _ := named(arguments[0]).Traits().Script.Find(arguments, func(name string) bool { return slices.Contains(files, name) })
		if got != want {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add("node\x00-r\x00a\x00b.js\x00c")
	f.Add("python\x00-m")
	f.Fuzz(func(t *testing.T, line string) {
		for _, runtime := range table {
			if syntax := runtime.Traits().Script; syntax != nil {
				name, _ := syntax.Find(strings.Split(line, "\x00"), func(string) bool { return false })
				if !strings.Contains(line, name) {
					t.Errorf("%q is not in %q", name, line)
				}
			}
		}
	})
}

func TestOnlyTheProcessThatWasMeantIsRead(t *testing.T) {
	now := Identify(proc.Process{PID: os.Getpid()}, "old")
	if now.Runtime != native.Go || now.RuntimeVersion == "" || !strings.HasPrefix(runtime.Version(), "go"+now.RuntimeVersion) {
		t.Errorf("this test is %+v", now)
	}
	if earlier := Identify(proc.Process{PID: os.Getpid(), Started: 1}, "old"); earlier.Service != "old" || earlier.Executable != "" {
		t.Errorf("a process that started at boot is %+v", earlier)
	}
}

func TestAdviceIsTheRuntimesOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"node", "python3.12", "valkey-server"} {
		who := Unread(proc.Process{}, name)
		seen[who.Advice(&instrument.Event{Cause: instrument.CauseCPU})] = true
		if advice := who.Advice(&instrument.Event{Cause: instrument.CauseCPU, Overload: true}); advice != "" {
			t.Errorf("%s says of overload: %s", name, advice)
		}
	}
	if len(seen) != 3 || seen[""] {
		t.Errorf("the advice is %v", seen)
	}
}

// sample makes a Node stack of symbols, innermost first. One with a colon is the user's JavaScript.
func sample(names ...string) *unwind.Sample {
	s := &unwind.Sample{Complete: true, Language: node.Runtime, HasInterpreter: true, Interpreted: true}
	for _, name := range names {
		frame := instrument.Frame{Function: name, Module: "/bin/node"}
		if function, _, ok := strings.Cut(name, ":"); ok {
			frame = instrument.Frame{Function: function, File: "/app.js", User: true}
		} else {
			s.Native = append(s.Native, unwind.NativeFrame{Module: &unwind.Module{Path: frame.Module}, Symbol: name})
		}
		s.Frames = append(s.Frames, frame)
	}
	return s
}

const spawnSync = "_ZN4node17SyncProcessRunner3RunE"

func TestLocate(t *testing.T) {
	waiting := func(names ...string) *unwind.Sample {
		s := sample(append([]string{"epoll_pwait"}, names...)...)
		s.Blocked, s.Syscall = true, &unwind.Syscall{Number: unix.SYS_EPOLL_PWAIT}
		return s
	}
	broken := sample("uv_run")
	broken.Complete = false
	for name, c := range map[string]struct {
		*unwind.Sample
		want facts.Place
	}{
		"idle":               {waiting("uv__io_poll", "uv_run", "main"), facts.Place{Known: true, Loops: 1, InEpoll: true, Polling: true}},
		"in a callback":      {waiting("addon", "uv__run_timers", "uv_run.cold", "main"), facts.Place{Known: true, Loops: 1, InEpoll: true}},
		"nested":             {sample("uv_run", spawnSync, "f:", "uv_run", "main"), facts.Place{Known: true, Loops: 2}},
		"nested at start-up": {waiting("uv_run", spawnSync, "f:", "main"), facts.Place{Known: true}},
		"worker":             {sample("uv_run", "_ZN4node6worker6Worker3RunEv"), facts.Place{Known: true, Loops: 1}},
		"housekeeping":       {sample("uv_run", "start_thread"), facts.Place{Known: true, Loops: 1, Housekeeping: true}},
		"incomplete":         {broken, facts.Place{}},
	} {
		if got := Of(c.Sample).Locate(c.Sample); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestInterpret(t *testing.T) {
	for want, s := range map[instrument.Cause]*unwind.Sample{
		instrument.CauseGC:    sample("futex", "_ZN2v88internal4Heap14CollectGarbageE", "f:"),
		instrument.CauseChild: sample("uv_run", spawnSync, "f:"),
		instrument.CauseLock:  sample("futex", "f:", "fork"),
	} {
		if got := Of(s).Interpret(s, blame.Activity{Cause: instrument.CauseLock, Syscall: "futex"}); got.Cause != want {
			t.Errorf("%v: %s, want %s", s.Frames, got.Cause, want)
		}
	}
}

func TestCodeThatStartedTheLoopIsNoSuspect(t *testing.T) {
	if frames := Suspects(sample("read", "load:", "uv_run", "start:")); !frames[1].User || frames[3].User {
		t.Errorf("the suspects are %+v", frames)
	}
}

func TestOrigin(t *testing.T) {
	for runtime, frames := range map[Runtime]map[instrument.Frame]unwind.Origin{
		node.Runtime: {
			{File: "/app/server.js"}:                     unwind.Own,
			{File: "/app/my_node_modules/a.js"}:          unwind.Own,
			{File: "/app/node_modules/.pnpm/a/index.js"}: unwind.Dependency,
			{File: "node:internal/timers"}:               unwind.Platform,
			{Function: "sort"}:                           unwind.Platform,
		},
		python.Asyncio: {
			{File: "/srv/app/views.py", Function: "__init__"}:            unwind.Own,
			{File: "/usr/lib/python3.11/json/decoder.py"}:                unwind.Platform,
			{File: "<frozen importlib._bootstrap>"}:                      unwind.Platform,
			{File: "/venv/lib/python3.12/site-packages/requests/api.py"}: unwind.Dependency,
		},
		native.Epoll: {
			{Module: "/app/server", Function: "uv__io_poll"}:                   unwind.Platform,
			{Module: "/app/server", Function: "start_job"}:                     unwind.Own,
			{Module: "/app/server", File: "/usr/include/c++/12/bits/sort.tcc"}: unwind.Platform,
		},
	} {
		for frame, want := range frames {
			if got := runtime.Origin(frame); got != want {
				t.Errorf("%#v: got %d, want %d", frame, got, want)
			}
		}
	}
}

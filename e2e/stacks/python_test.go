package stacks

import (
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

func TestPythonStalls(t *testing.T) {
	script := source("stalls.py")
	for name, command := range map[string][]string{
		"3.11 uvloop":  {rig.Python, script, "uvloop"},
		"3.12 asyncio": {rig.Tool(t, "python3.12/bin/python"), script},
		"3.13 uvloop":  {rig.Tool(t, "python3.13/bin/python"), script, "uvloop"},
		"3.14 asyncio": {rig.Tool(t, "python3.14/bin/python"), script},
	} {
		t.Run(name, func(t *testing.T) {
			p := admit(t, script, command...)
			p.diagnose(t,
				diagnosis{function: "back_off", cause: sleep},
				diagnosis{function: "add_up", cause: cpu},
				diagnosis{function: "run_tool", cause: child},
				diagnosis{function: "tidy_up", cause: gc},
			)
			p.expectManyCallbacks(t, "add_up", "many_tasks")
			p.expectQuietEnd(t, "stop 0")
		})
	}
}

func TestMorePythonStalls(t *testing.T) {
	p := admit(t, source("stalls.py"), rig.Python, source("stalls.py"))
	p.diagnose(t,
		diagnosis{function: "query_cache", cause: io, syscall: "recvfrom", target: "printed"},
		diagnosis{function: "call_service", cause: io, syscall: "poll ppoll", target: "printed"},
		diagnosis{function: "query_database", cause: io, syscall: "recvfrom", target: "db.sock"},
		diagnosis{function: "lock_file", cause: lock, syscall: "flock", target: "/jobs.lock"},
		diagnosis{function: "await_thread", cause: lock, syscall: "futex"},
		diagnosis{function: "share_gil", cause: lock, syscall: "futex", target: "the GIL, which another thread holds"},
		diagnosis{function: "save_row", cause: lock},
		diagnosis{function: "doze", cause: sleep},
		diagnosis{function: "shell_out", cause: child},
	)
	p.expectQuietEnd(t, "stop 0")
}

package e2e

import (
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func TestHungLoopIsFoundBehindManyDescriptors(t *testing.T) {
	const script = `
import asyncio, os, resource, time
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
files = [os.dup(0) for _ in range(6000)]
async def hang():
    print("hanging")
    time.sleep(60)
asyncio.run(hang())`
	p := rig.Start(t, rig.Command(rig.Python, "-c", script))
	p.Await("hanging")
	if e := watch(t, p.PID()).AwaitEvent("the hang", ongoing(instrument.CauseSleep)); !e.BeganBeforeAttach {
		t.Error(e.Summary)
	}
}

// Without CAP_SYS_PTRACE a program's file cannot be seen, and Node's main thread need not be called node.
func TestNodeThatMayNotBeReadStillStalls(t *testing.T) {
	h := newHost(t)
	var puppets []*puppet
	for _, version := range []string{"20", "22", "24", "26"} {
		node := rig.Tool(t, "node"+version+"/bin/node")
		puppets = append(puppets, adopt(t, h.start(node, "testdata/puppet.js")), adopt(t, h.start(node, "-e", "process.title = 'shop'; require('./testdata/puppet.js')")))
	}
	a := rig.StartAgent(t, append(h.enter, "setpriv", "--bounding-set", "-sys_ptrace", "--"))
	for _, p := range puppets {
		loop := a.AwaitLoop("the loop", hasPID(p.pid))
		if loop.Runtime != "node" || loop.Quiet || loop.Executable != "" {
			t.Fatalf("%s is listed as %+v", p.Args, loop.Identity)
		}
		awaitStall(t, a.Loopscope, p.do("cpu 150"))
	}
}

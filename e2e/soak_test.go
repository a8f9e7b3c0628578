package e2e

import (
	"flag"
	"path/filepath"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

var soak = flag.Duration("soak", 10*time.Second, "how long TestMixedLoad runs")

// Healthy loops of every kind work beside one that stalls, while processes come and go.
func TestMixedLoad(t *testing.T) {
	h, socket := newHost(t), filepath.Join(t.TempDir(), "redis.sock")
	h.start("redis-server", "--port", "0", "--unixsocket", socket, "--save", "").Await("Server initialized")
	h.start("sh", "-c", `exec redis-cli -s "$0" -r -1 -i 0.005 ping >/dev/null`, socket)
	node := adopt(t, h.start("node", "testdata/puppet.js"))
	python := adopt(t, h.start(rig.Python, "testdata/puppet.py"))
	plain := adopt(t, h.start(puppetPath(t)))
	culprit := adopt(t, h.start("node", "testdata/puppet.js"))
	plain.do("crowd 50")
	a := tracingCollections(h)

	// Until then the agent fills its last three minutes of each loop, and its list of exited ones.
	// A shorter run leaves leaks to TestChurnLeavesNothing.
	filled, settled := time.Now().Add(4*time.Minute), 0
	var stalls uint64
	for end := time.Now().Add(*soak); time.Now().Before(end); stalls++ {
		node.begin("timers 200")
		plain.do("churn 20")
		plain.begin("duty 500")
		python.do("sleep 10")
		culprit.do("cpu 150")
		plain.finish()
		node.finish()
		a.Loops()
		if settled == 0 && time.Now().After(filled) {
			settled = liveHeap(a)
		}
	}
	if settled > 0 {
		megabytes := liveHeap(a)
		if t.Logf("the heap went from %d to %d MB", settled, megabytes); megabytes > settled+2 {
			t.Error("the agent grows")
		}
	}
	culprit.Send("exit 0")
	last := a.AwaitLoop("the culprit's exit", func(loop instrument.Summary) bool {
		return loop.PID == culprit.pid && loop.Liveness == instrument.LiveExited
	})
	var counted uint64
	for _, n := range last.Stalls {
		counted += n
	}
	if t.Logf("stalls by cause: %v", last.Stalls); counted != stalls {
		t.Errorf("%d of %d stalls were counted", counted, stalls)
	}
	for _, e := range a.Report().Events {
		if e.PID != culprit.pid {
			t.Errorf("false: %s", e.Summary)
		}
	}
}

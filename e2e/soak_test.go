package e2e

import (
	"flag"
	"path/filepath"
	"slices"
	"strconv"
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
	a := h.agent("--include", "*")
	agent, _ := strconv.Atoi(rig.Output(t, "pgrep", "-P", strconv.Itoa(a.PID())))

	var memory []float64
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
		_, megabytes := footprint(t, agent)
		memory = append(memory, megabytes)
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

	// The first half fills the caches and the list of exited loops.
	quarter := len(memory) / 4
	third, fourth := slices.Max(memory[2*quarter:3*quarter]), slices.Max(memory[3*quarter:])
	t.Logf("%d stalls; at most %.0f MB in the third quarter and %.0f MB in the fourth", stalls, third, fourth)
	if fourth > third+20 {
		t.Error("the agent grows")
	}
}

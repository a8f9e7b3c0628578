package e2e

import (
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func TestUnderRaceDetector(t *testing.T) {
	rig.UnderRaceDetector(t,
		everythingAtOnce, TestAgentShowsNodeRedisAndAsyncio, TestNodeFoundWithAnIdleWorkerInANestedLoop, TestInterpretedSpins,
		TestKernelLoopsInThreadsChildrenAndNewPrograms, TestKernelSharedPollerClaimsNoStall,
		TestEmbeddedLoopsAppearOnceAndExactly, TestFrozenEmbeddedLoopsAreStalled, TestSlowClientsHoldUpNothing,
	)
}

// everythingAtOnce stops an agent amid a storm, churn, workers, a starved pool and scrapes.
func everythingAtOnce(t *testing.T) {
	h := newHost(t)
	mob, churn := adopt(t, h.start(puppetPath(t))), adopt(t, h.start(puppetPath(t)))
	node := adopt(t, h.start("node", "testdata/puppet.js"))
	a := h.agent("--include", "*")
	a.AwaitLoop("Node", hasPID(node.pid))
	mob.do("mob 30")
	churn.do("churn 3000")
	node.do("worker 300")
	node.begin("hashes 16")
	a.AwaitLoop("the pool", func(loop instrument.Summary) bool { return loop.Pool != nil })
	rig.Eventually(t, "a fold, while the loops are listed", func() bool {
		return len(a.Loops()) > 30 && slices.ContainsFunc(a.Report().Events, func(e instrument.Event) bool { return e.Count > 1 })
	})
	agent, _ := strconv.Atoi(rig.Output(t, "pgrep", "-P", strconv.Itoa(a.PID())))
	if err := syscall.Kill(agent, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if status := a.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

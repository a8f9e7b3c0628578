//go:build guest

package e2e

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// This sets the machine's clock, so it is built for the guest alone.
func TestKernelStepInTheWallClock(t *testing.T) {
	if !rig.Guest() {
		t.Fatal("not in the guest")
	}
	p := startPuppet(t)
	a := watchWithAgent(t, p, "--threshold", "1s")
	for _, step := range []time.Duration{time.Hour, -2 * time.Hour} {
		p.begin("duty 1000")
		stepped := unix.NsecToTimeval(time.Now().Add(step).UnixNano())
		if err := unix.Settimeofday(&stepped); err != nil {
			t.Fatal(err)
		}
		p.finish()
		awaitStall(t, a.Loopscope, p.do("sleep 1500"))
	}
	rig.Eventually(t, "both stalls in the history", func() bool { return len(storedStalls(a)) == 2 })
	if stalls := a.Report().Latest(instrument.Stall); len(stalls) != 2 {
		t.Errorf("%d stalls, want 2", len(stalls))
	}
}

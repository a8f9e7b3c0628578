package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// expectOnlyTheBlock runs a program that sleeps for 300 ms in its loop, and for 500 ms or more
// outside it. culprit is empty where no frames can be read.
func expectOnlyTheBlock(t *testing.T, culprit string, program ...string) {
	t.Helper()
	r, output := rig.Run(t, program...)
	onlyLoop(t, r)
	stalls := r.Latest(instrument.Stall)
	if len(stalls) != 1 {
		t.Fatalf("%d stalls, want one:\n%s", len(stalls), output)
	}
	// A stall that runs into the loop's end is cut at its last sample.
	expectNear(t, "the stall", stalls[0].DurationMS, 300, 30+stalls[0].Breakdown[instrument.CausePreempted])
	if got := stalls[0].Culprit(); culprit != "" && (got == nil || got.Function != culprit) {
		t.Errorf("want %s: %s", culprit, stalls[0].Summary)
	}
}

func TestWorkAfterAPythonLoopIsNoStall(t *testing.T) {
	const debians = "/usr/bin/python3" // has _asyncio built in
	old := filepath.Join(rig.Tool(t, "python3.10"), "bin", "python3")
	for name, c := range map[string]struct{ python, loop, culprit string }{
		"Twisted":                      {debians, "twisted", "block"},
		"built-in asyncio":             {debians, "asyncio", "block"},
		"unreadable frames":            {old, "asyncio", ""},
		"unreadable frames, in thread": {old, "in_thread", ""},
	} {
		t.Run(name, func(t *testing.T) { expectOnlyTheBlock(t, c.culprit, c.python, "testdata/leaves.py", c.loop) })
	}
}

func TestWorkAfterAHandwrittenLoopIsNoStall(t *testing.T) {
	program := rig.Compile(t, "testdata/leaves.c", "-luv")
	for _, loop := range []string{"function", "helper", "inline", "second", "pointer"} {
		t.Run(loop, func(t *testing.T) { expectOnlyTheBlock(t, "", program, loop) })
	}
	t.Run("code that never ends is a hang", func(t *testing.T) {
		l := rig.StartLoopscope(t, nil, "run", "--", program, "hang")
		l.AwaitEvent("the hang", func(e instrument.Event) bool { return e.Type == instrument.Stall })
		l.Stop()
	})
}

func TestParkedWorkerIsStalledOnlyByWorkOrByWhatIsDue(t *testing.T) {
	for _, c := range []struct{ worker, node, culprit string }{
		{"pool", "node20", "compute"}, {"pool", "node26", "compute"}, {"timer", "node20", "sleep"}, {"socket", "node26", "sleep"},
	} {
		t.Run(c.worker+" on "+c.node, func(t *testing.T) {
			r, output := rig.Run(t, rig.Tool(t, c.node+"/bin/node"), "testdata/parks.js", c.worker)
			stalls := r.Latest(instrument.Stall)
			if len(stalls) != 1 || !strings.Contains(stalls[0].Summary, c.culprit+" at parks.js") {
				t.Fatalf("want one stall, in %s:\n%s", c.culprit, output)
			}
			stall := stalls[0]
			var held float64
			if _, err := fmt.Sscanf(output[max(strings.Index(output, "held "), 0):], "held %g", &held); err != nil {
				t.Fatal(err)
			}
			expectNear(t, "the stall", stall.DurationMS, held, 15+stall.Breakdown[instrument.CausePreempted])
			worker := r.Loops[slices.IndexFunc(r.Loops, func(loop instrument.Summary) bool { return loop.TID == stall.TID })]
			expectNear(t, "the longest stretch", worker.Lag.MaxMS, stall.DurationMS, 1)
			// A loop's totals have the collector's waits under lock. The parks would add 300 ms or more.
			if outside := worker.Spent[instrument.CauseLock] - stall.Breakdown[instrument.CauseLock] - stall.Breakdown[instrument.CauseGC]; outside > 100 {
				t.Errorf("blocked for %g ms outside the stall", outside)
			}
		})
	}
}

func TestNodeHasOneSummaryThoughItPollsLongBeforeAndAfterItsLoop(t *testing.T) {
	r, _ := rig.Run(t, "node", "-e", `
		const rest = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1300);
		require('node:child_process').execSync('true');
		rest();
		setTimeout(() => {}, 200);
		process.on('exit', rest);`)
	onlyLoop(t, r)
}

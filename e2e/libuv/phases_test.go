package libuv_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// phasesOfStalls lists the phases of the stalls that the program made, as against a busy machine.
func phasesOfStalls(report rig.Report) string {
	var phases []string
	for _, stall := range report.Latest(instrument.Stall) {
		if stall.DurationMS >= 150 {
			phases = append(phases, stall.Phase.String())
		}
	}
	return strings.Join(phases, " ")
}

func checkTotals(t *testing.T, loop instrument.Summary, spent truth) {
	t.Helper()
	equal(t, "the share timed", loop.PhaseShare, 1)
	for phase := instrument.Timers; phase <= instrument.Closing; phase++ {
		if want, injected := spent[phase.String()]; injected {
			// A program cannot see how long it waited for a CPU before its callback began.
			got := loop.Phases[phase].TotalMS
			within(t, "the total of "+phase.String(), max(got-loop.Spent[instrument.CausePreempted], min(got, want)), want, 0.1)
		}
	}
}

func TestStallsNameAllSevenPhases(t *testing.T) {
	eachBuild(t, func(t *testing.T, program string) {
		s := start(t, program).watch()
		spent := s.do("stalls")
		s.do("random")
		loop, report := s.finish()
		equal(t, "the stalls' phases", phasesOfStalls(report), "timers pending idle prepare poll pending check closing")
		checkTotals(t, loop, spent)
	})
}

func TestUvloop(t *testing.T) {
	for name, python := range map[string]string{"stripped": rig.Python, "1.52": rig.Tool(t, "python3.13/bin/python3")} {
		t.Run(name, func(t *testing.T) {
			report, _ := rig.Run(t, python, "testdata/stalls.py")
			equal(t, "the stalls' phases", phasesOfStalls(report), "timers idle poll")
			phases := report.Loops[len(report.Loops)-1].Phases
			for _, phase := range []instrument.Phase{instrument.Timers, instrument.Idle, instrument.Poll} {
				within(t, "the longest pass of "+phase.String(), phases[phase].MaxMS, 150, 0.1)
			}
		})
	}
}

func TestPhaseTotalsAndCounts(t *testing.T) {
	test := func(t *testing.T, program string, arguments ...string) {
		s := start(t, program).watch(arguments...)
		before := s.do("random")["iterations"]
		spent := s.do("rounds")
		loop, _ := s.finish()
		checkTotals(t, loop, spent)
		// The loop keeps idle metrics, so it polls twice in many iterations. "random" took up to two.
		iterations := spent["iterations"] - before
		within(t, "iterations", float64(loop.Iterations), iterations+2, 3/iterations)
		within(t, "passes through prepare", float64(loop.Phases[instrument.Prepare].Count), iterations+2, 3/iterations)
		equal(t, "passes through closing", loop.Phases[instrument.Closing].Count, 8)
	}
	eachBuild(t, func(t *testing.T, program string) { test(t, program) })
	t.Run("perf events", func(t *testing.T) { test(t, newBuild(t), "--perf-uprobes") })
}

func TestNodePhaseTotals(t *testing.T) {
	eachNode(t, []string{"26"}, func(t *testing.T, node string) {
		s := start(t, node, "testdata/subject.js")
		s.do("hire")
		s.watch().agent.AwaitLoop("the worker to be timed", func(l instrument.Summary) bool { return l.TID != l.PID && l.PhaseShare > 0 })
		inMain, inWorker := s.do("rounds"), s.do("delegate")
		_, report := s.finish()
		equal(t, "the number of loops", len(report.Loops), 2)
		for _, loop := range report.Loops {
			if loop.TID == loop.PID {
				checkTotals(t, loop, inMain)
			} else {
				checkTotals(t, loop, inWorker)
			}
		}
	})
}

func TestUtilizationMatchesNodes(t *testing.T) {
	eachNode(t, []string{"24"}, func(t *testing.T, node string) {
		report, output := rig.Run(t, node, "testdata/subject.js", "rounds")
		_, line, _ := strings.Cut(output, "done rounds ")
		var own truth
		if err := json.NewDecoder(strings.NewReader(line)).Decode(&own); err != nil {
			t.Fatal(err)
		}
		// Node takes the time from being woken to getting a CPU for idle.
		loop := report.Loops[0]
		preempted := loop.Spent[instrument.CausePreempted] / instrument.Ms(loop.Time.Sub(loop.Start))
		if got := *loop.Utilization; got < own["utilization"]-0.02 || got-preempted > own["utilization"]+0.02 {
			t.Errorf("utilization is %.3f, and Node says %.3f", got, own["utilization"])
		}
	})
}

func TestHotLoopIsEstimated(t *testing.T) {
	s := start(t, newBuild(t)).watch()
	spent := s.do("hot")
	loop, _ := s.finish()
	idle, check, timers := loop.Phases[instrument.Idle], loop.Phases[instrument.Check], loop.Phases[instrument.Timers]
	if loop.PhaseShare > 0.9 || !check.Estimated {
		t.Errorf("the share timed is %.2f, and estimated is %t", loop.PhaseShare, check.Estimated)
	}
	within(t, "the totals of idle and check", idle.TotalMS+check.TotalMS, spent["idle"]+spent["check"], 0.1)
	within(t, "the median of check, in µs", 1000*check.P50MS, 60, 0.1)
	// The stall counts once, whether a window was open or not.
	within(t, "the longest pass of timers", timers.MaxMS, spent["timers"], 0.1)
	emptyPasses := float64(timers.Count) * timers.P50MS
	within(t, "the total of timers, less its empty passes", timers.TotalMS-emptyPasses, spent["timers"], 0.1)
}

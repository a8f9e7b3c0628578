package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
)

// agent times an export in the real command, reading the probes included. Two copies watch a fleet
// each at the same time, and one of them exports.
func agent(endpoint string) {
	const interval, exportsPerRound = 250 * time.Millisecond, 4
	loopscope := measure.Loopscope()
	loops := filepath.Join(filepath.Dir(loopscope), "loops")
	measure.Build("gcc", "-O2", "-o", loops, "bench/telemetry/testdata/loops.c")

	var pids [2]int
	for i, disabled := range []string{"false", "true"} {
		configure(endpoint, "OTEL_SDK_DISABLED="+disabled, fmt.Sprint("OTEL_METRIC_EXPORT_INTERVAL=", interval.Milliseconds()))
		watcher := measure.Start(-1, loopscope, "run", "--", loops, strconv.Itoa(fleetSize))
		defer watcher.Stop()
		watcher.Await("started")
		pids[i] = watcher.Process.Pid
	}
	time.Sleep(5 * time.Second)

	more := func() time.Duration { return measure.CPUTime(pids[0]) - measure.CPUTime(pids[1]) }
	costs := measure.Interleave(*rounds, func() float64 {
		before := more()
		time.Sleep(exportsPerRound * interval)
		return instrument.Ms(more()-before) / exportsPerRound
	})
	measure.AtMost(fmt.Sprintf("one export of %d real processes by the agent, ms of CPU", fleetSize), measure.Median(costs[0]), 100)
}

// Command stacks measures what naming a stall's line costs the program and the agent.
// Its arguments choose among sample, verdict, slowdown, storm and fleet; the default is all.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
)

var script = filepath.Join(measure.Root(), "bench/stacks/testdata/stall.cjs")

func main() {
	loopscope := measure.Loopscope()
	for _, part := range []struct {
		name string
		run  func(loopscope string)
	}{{"sample", sample}, {"verdict", verdict}, {"slowdown", slowdown}, {"storm", storm}, {"fleet", fleet}} {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], part.name) {
			part.run(loopscope)
		}
	}
}

// hold starts a Node.js that stalls without pause, ms at a time, so many calls deep.
func hold(core, ms, depth int, counter string) *measure.Program {
	p := measure.Start(core, "node", script, "hold", strconv.Itoa(ms), strconv.Itoa(depth), counter)
	p.Await("holding")
	return p
}

const forever = 1e9

func repeat(rounds int, measurement func() float64) measure.Estimate {
	return measure.Median(measure.Interleave(rounds, measurement)[0])
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return instrument.Ms(time.Since(start))
}

func sample(string) {
	measure.Show("loading the tables of Node.js, ms", inUnwinder("LoadTables", 1))
	for _, depth := range []int{0, 100, 5000} {
		measure.Show(fmt.Sprintf("one sample, %d calls deeper, ms", depth), inUnwinder(fmt.Sprintf("Sample/depth=%d$", depth), 200))
	}
}

var medianMS = regexp.MustCompile(`(\S+) median-ms`)

// inUnwinder runs one of the unwinder's own benchmarks five times, since the package is internal.
func inUnwinder(benchmark string, rounds int) measure.Estimate {
	cmd := exec.Command("go", "test", "./agent/internal/unwind", "-run=^$", "-bench", benchmark, "-count=5", fmt.Sprintf("-benchtime=%dx", rounds))
	cmd.Dir = measure.Root()
	output, err := cmd.CombinedOutput()
	var series []float64
	for _, match := range medianMS.FindAllSubmatch(output, -1) {
		series = append(series, measure.Must(strconv.ParseFloat(string(match[1]), 64)))
	}
	if err != nil || len(series) == 0 {
		log.Fatalf("%v: %v\n%s", cmd, err, output)
	}
	if bytes.Contains(output, []byte("lacks frames")) {
		log.Printf("%s", output)
	}
	return measure.Median(series)
}

func verdict(loopscope string) {
	p := hold(-1, forever, 0, "")
	defer p.Stop()
	measure.AtMost("from typing watch to the line of a hung Node.js, ms", repeat(9, func() float64 {
		var watcher *measure.Program
		defer func() { watcher.Stop() }()
		return timed(func() {
			watcher = measure.Start(-1, loopscope, "watch", "--pid", strconv.Itoa(p.Process.Pid))
			watcher.Await("work at stall.cjs")
		})
	}), 1000)
}

// slowdown keeps each span within the agent's burst allowance, so that it samples at its full rate.
func slowdown(loopscope string) {
	dir := measure.Must(os.MkdirTemp("", "stacks"))
	defer os.RemoveAll(dir) //nolint:errcheck // scratch
	var twins [2]measure.Twin
	for i := range twins {
		counter := filepath.Join(dir, strconv.Itoa(i))
		p := hold(0, 400, 20, counter)
		defer p.Stop()
		twins[i] = measure.Twin{PID: p.Process.Pid, Done: func() uint64 {
			return binary.LittleEndian.Uint64(measure.Must(os.ReadFile(counter)))
		}}
	}
	time.Sleep(time.Second)
	measure.Show("length of a stall with nothing attached, ratio", measure.Twins(twins, 5, time.Second, measure.Untreated))
	measure.AtMost("length of a stall under sampling, ratio",
		measure.Twins(twins, 11, time.Second, measure.Watched(loopscope, 200*time.Millisecond)), 1.03)
}

func storm(loopscope string) {
	for _, c := range []struct{ ms, depth int }{{110, 20}, {400, 20}, {400, 5000}} {
		p := hold(-1, c.ms, c.depth, "")
		watcher := measure.Start(-1, loopscope, "watch", "--pid", strconv.Itoa(p.Process.Pid))
		watcher.Await("work at stall.cjs")
		measure.AtMost(fmt.Sprintf("agent under endless stalls of %d ms, %d deep, %% of a core", c.ms, c.depth), repeat(9, func() float64 {
			before := measure.CPUTime(watcher.Process.Pid)
			ms := timed(func() { time.Sleep(time.Second) })
			return 100 * instrument.Ms(measure.CPUTime(watcher.Process.Pid)-before) / ms
		}), 5)
		watcher.Stop()
		p.Stop()
	}
}

func fleet(loopscope string) {
	resident := func(processes string) func() float64 {
		return func() float64 {
			watcher := measure.Start(-1, loopscope, "run", "--", "node", script, "fleet", processes)
			defer watcher.Stop()
			watcher.Await("all have stalled")
			_, rest, _ := strings.Cut(string(measure.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", watcher.Process.Pid)))), "VmRSS:")
			return measure.Must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024 / 1e6
		}
	}
	series := measure.Interleave(3, resident("1"), resident("50"))
	measure.Show("agent with one Node.js, resident MB", measure.Median(series[0]))
	measure.AtMost("more with fifty, MB", measure.Median(measure.Minus(series[1], series[0])), 10)
}

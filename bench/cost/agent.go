package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
)

// agent measures the agent itself, with history on, while each loop is a process of its own.
func (b bench) agent() {
	crowd := b.compile("crowd")
	for _, size := range []struct{ loops, percent, megabytes float64 }{{100, 1, 120}, {1000, 5, 200}} {
		loops := measure.Start(testCore, crowd, fmt.Sprint(size.loops))
		loops.Await("ready")
		agent := measure.Start(-1, b.loopscope, "agent", "--pid", strconv.Itoa(loops.Process.Pid),
			"--listen", "127.0.0.1:0", "--data-dir", filepath.Join(b.scratch, fmt.Sprint("data", size.loops)))
		agent.Await("watching")
		time.Sleep(5 * time.Second)

		// A round is long enough to hold all that the agent does from time to time.
		const round = 10 * time.Second
		var cpu, memory []float64
		for range max(*rounds/3, 1) {
			before := measure.CPUTime(agent.Process.Pid)
			time.Sleep(round)
			cpu = append(cpu, 100*float64(measure.CPUTime(agent.Process.Pid)-before)/float64(round))
			memory = append(memory, megabytes(agent.Process.Pid))
		}
		measure.AtMost(fmt.Sprintf("the agent with %.0f loops: %% of a core", size.loops), measure.Median(cpu), size.percent)
		measure.AtMost("  MB, resident and in BPF maps", measure.Median(memory), size.megabytes)
		agent.Stop()
		loops.Stop()
	}
}

// megabytes adds up a process's resident memory and its BPF objects, each counted once.
func megabytes(pid int) float64 {
	field := func(text []byte, name string) float64 {
		match := regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(text)
		if match == nil {
			return 0
		}
		return measure.Must(strconv.ParseFloat(string(match[1]), 64))
	}
	proc := fmt.Sprint("/proc/", pid)
	var total float64
	for _, mapping := range regexp.MustCompile(`(?s)[0-9a-f]+-[0-9a-f]+ .*?VmFlags`).FindAll(measure.Must(os.ReadFile(proc+"/smaps")), -1) {
		if !bytes.Contains(mapping, []byte("bpf-map")) {
			total += 1024 * field(mapping, "Rss")
		}
	}
	maps := map[float64]float64{}
	for _, path := range measure.Must(filepath.Glob(proc + "/fdinfo/*")) {
		info, _ := os.ReadFile(path) // it may have been closed
		if id := field(info, "map_id"); id != 0 {
			maps[id] = field(info, "memlock")
		}
	}
	for _, size := range maps {
		total += size
	}
	return total / 1e6
}

// verdict times the way from typing the command to reading the culprit of a hung process.
func (b bench) verdict() {
	hung := measure.Start(testCore, "node", testdata("hung.js"))
	defer hung.Stop()
	hung.Await("hung")
	series := measure.Interleave(*rounds, func() float64 {
		start := time.Now()
		watch := measure.Start(-1, b.loopscope, "watch", "--pid", strconv.Itoa(hung.Process.Pid))
		defer watch.Stop()
		watch.Await("retryForever")
		return time.Since(start).Seconds()
	})
	measure.AtMost("from watch --pid to the culprit of a hung Node process, s", measure.Median(series[0]), 1)
}

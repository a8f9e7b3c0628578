// Command libuv measures how near the agent's estimates come to the truth, for a loop and a pool
// that are too hot to be timed throughout. What the timing costs is measured by ./cost. It needs
// root, and watches only programs of its own.
//
//	go run ./libuv [-rounds N] [-seconds N]
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
)

var (
	rounds  = flag.Int("rounds", 5, "runs of each program")
	seconds = flag.Int("seconds", 10, "length of a run")
)

type truth struct{ Timers, Check, Jobs float64 }

func main() {
	flag.Parse()
	loopscope := measure.Loopscope()
	var timers, check, phaseShare []float64
	jobs, jobShare := map[string][]float64{}, map[string][]float64{}
	for range *rounds {
		loop, own := run(loopscope, "phases")
		timers = append(timers, loop.Phases[instrument.Timers].TotalMS/own.Timers)
		check = append(check, loop.Phases[instrument.Check].TotalMS/own.Check)
		phaseShare = append(phaseShare, 100*loop.PhaseShare)

		for _, mode := range []string{"work", "jobs"} {
			loop, own = run(loopscope, mode)
			jobs[mode] = append(jobs[mode], float64(loop.Pool.Jobs[instrument.JobFS].Running.Count)/own.Jobs)
			jobShare[mode] = append(jobShare[mode], 100*loop.Pool.Share)
		}
	}
	measure.Show("a hot Node loop: share timed, %", measure.Median(phaseShare))
	report("  total of timers", timers)
	report("  total of check", check)
	measure.Show("stats with 50 µs of work after each: share timed, %", measure.Median(jobShare["work"]))
	report("  count of jobs", jobs["work"])
	measure.Show("nothing but stats: share timed, %", measure.Median(jobShare["jobs"]))
	measure.Show("  count of jobs, over the truth (0 is left out)", measure.Median(jobs["jobs"]))
}

func report(what string, ratios []float64) {
	errors := make([]float64, len(ratios))
	for i, ratio := range ratios {
		errors[i] = 100 * math.Abs(ratio-1)
	}
	measure.Show(what+", over the truth", measure.Median(ratios))
	measure.AtMost(what+", error in %", measure.Median(errors), 10)
}

// run returns what the agent says of one run of hot.js, and what that says of itself.
func run(loopscope, mode string) (loop instrument.Summary, own truth) {
	program := measure.Start(1, "node", filepath.Join(measure.Root(), "bench/libuv/testdata/hot.js"), mode, strconv.Itoa(*seconds))
	defer program.Stop()
	program.Await("ready")
	watch := measure.Start(0, loopscope, "watch", "--json", "-", "--pid", strconv.Itoa(program.Process.Pid))
	defer watch.Stop()
	watch.Await("watching")
	time.Sleep(500 * time.Millisecond)

	measure.Must(fmt.Fprintln(program.Input))
	measure.Check(json.Unmarshal([]byte(program.Await("truth")), &own))
	watch.Await(`"type":"loop"`)
	measure.Check(json.Unmarshal(watch.Lines.Bytes(), &loop))
	return loop, own
}

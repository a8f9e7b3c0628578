package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
)

type treatment = func(pid int) (undo func())

// timeTurns returns a contender that times a tight loop of the program while pid is treated.
func timeTurns(program *measure.Program, loop string, turns, pid int, treat treatment) func() float64 {
	once := func() float64 {
		measure.Must(fmt.Fprintln(program.Input, loop, turns))
		return measure.Must(strconv.ParseFloat(program.Await("took"), 64))
	}
	return func() float64 {
		defer treat(pid)()
		once()
		return measure.Median([]float64{once(), once(), once()}).Median
	}
}

// spin compares what the agent and a pair of uprobes add to an iteration of an empty libuv loop.
func (b bench) spin() {
	measure.Pin(ownCore)
	program := measure.Start(testCore, b.compile("micro"))
	defer program.Stop()
	pid := program.Process.Pid
	const turns = 100_000
	series := measure.Interleave(*rounds,
		timeTurns(program, "spin", turns, pid, measure.Untreated),
		timeTurns(program, "spin", turns, pid, measure.Watched(b.loopscope, 0)),
		timeTurns(program, "spin", turns, pid, uprobePairs(libuvPrefix()+"/lib/libuv.so", "uv__io_poll")),
	)
	ours, theirs := measure.Minus(series[1], series[0]), measure.Minus(series[2], series[0])
	measure.Show("spinning libuv loop: an iteration, ns", measure.Median(series[0]))
	measure.Show("  added by loopscope, ns", measure.Median(ours))
	measure.Show("  added by a uprobe pair on uv__io_poll, ns", measure.Median(theirs))
	measure.AtMost("  loopscope over the uprobe pair", measure.Ratio(ours, theirs), 1.0/3)
}

// bystander times a tight loop of a program that is not watched: alone, with an agent running,
// and under each further treatment.
func (b bench) bystander(loop string, turns int, more ...treatment) [][]float64 {
	measure.Pin(ownCore)
	program, other := measure.Start(testCore, b.compile("micro")), measure.Start(-1, "sleep", "infinity")
	defer program.Stop()
	defer other.Stop()
	var contenders []func() float64
	for _, treat := range append([]treatment{measure.Untreated, measure.Watched(b.loopscope, 50*time.Millisecond)}, more...) {
		contenders = append(contenders, timeTurns(program, loop, turns, other.Process.Pid, treat))
	}
	return measure.Interleave(*rounds, contenders...)
}

func (b bench) syscallCost() measure.Estimate {
	series := b.bystander("syscall", 300_000)
	measure.Show("unwatched process: a null syscall, ns", measure.Median(series[0]))
	return measure.Median(measure.Minus(series[1], series[0]))
}

// host measures what processes that are not watched pay.
func (b bench) host() {
	measure.AtMost("  added by loopscope, ns", b.syscallCost(), 110)
	series := b.bystander("pingpong", 20_000, emptySchedulerProbes)
	measure.Show("unwatched processes: a pipe round trip on one core, ns", measure.Median(series[0]))
	measure.AtMost("  with loopscope, over without", measure.Ratio(series[1], series[0]), 1.10)
	measure.Show("  with only empty programs on its two scheduler hooks", measure.Ratio(series[2], series[0]))
}

package main

import (
	"fmt"
	"strconv"

	"github.com/loopscope/loopscope/bench/measure"
)

// pool measures the throughput lost by a Node program that does nothing but keep its pool busy.
func (b bench) pool() {
	added := b.syscallCost()
	measure.Show("  added by loopscope, ns", added)
	var twins [2]measure.Twin
	for i := range twins {
		program := measure.Start(testCore, "node", testdata("stat.js"))
		defer program.Stop()
		twins[i] = measure.Twin{PID: program.Process.Pid, Done: func() uint64 {
			measure.Must(fmt.Fprintln(program.Input))
			return measure.Must(strconv.ParseUint(program.Await("done"), 10, 64))
		}}
	}
	b.throughput("Node doing only async fs.stat", twins, 5, max(added.Median, 0), nil)
}

// This benchmark times package loop, with its instrument on, beside C libuv and Go's peers.
//
//	go run ./loop [-rounds N] [echo udp bulk churn timers post pool files instrument memory]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/loopscope/loopscope/bench/measure"
)

var (
	rounds = flag.Int("rounds", 11, "how many times each contender runs")
	// The benchmark starts itself with one of these, so that each contender has a process of its own.
	serveWith = flag.String("serve", "", "be the echo server of this peer")
	runAlone  = flag.String("run", "", "run this contender once, and print its result")

	background = context.Background()
	libuv      string
)

type benchmark struct {
	name string
	run  func()
}

var benchmarks = []benchmark{
	{"echo", echo}, {"udp", udp}, {"bulk", bulk}, {"churn", churn}, {"timers", timers}, {"post", post},
	{"pool", pool}, {"files", files}, {"instrument", instrumentCost}, {"memory", memory},
}

func main() {
	flag.Parse()
	switch {
	case *serveWith != "":
		servers[*serveWith]("127.0.0.1:" + flag.Arg(0))
		return
	case *runAlone != "":
		fmt.Println(contenders[*runAlone](flag.Args()))
		return
	}
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.name == name }) {
			log.Fatalf("no benchmark is named %q", name)
		}
	}
	buildLibuv()
	for _, b := range benchmarks {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), b.name) {
			b.run()
		}
	}
}

func buildLibuv() {
	cache := filepath.Join(measure.Must(os.UserCacheDir()), "loopscope")
	prefix := filepath.Join(cache, "tools", "libuv")
	libuv = filepath.Join(cache, "bench", "libuv")
	measure.Check(os.MkdirAll(filepath.Dir(libuv), 0o755))
	measure.Build("gcc", "-O2", "-o", libuv, "bench/loop/testdata/libuv.c",
		"-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-luv")
}

func self() string { return measure.Must(os.Executable()) }

// command returns a contender that runs a program, which prints its result.
func command(program string, arguments ...string) func() float64 {
	return func() float64 {
		cmd := exec.Command(program, arguments...)
		cmd.Stderr = os.Stderr
		return measure.Must(strconv.ParseFloat(strings.TrimSpace(string(measure.Must(cmd.Output()))), 64))
	}
}

// alone returns one of the contenders, run in a process of its own.
func alone(name string, arguments ...string) func() float64 {
	return command(self(), append([]string{"-run", name}, arguments...)...)
}

// show prints each contender's median.
func show(what, unit string, names []string, series [][]float64) {
	for i, name := range names {
		measure.Show(fmt.Sprintf("%s: %s, %s", what, name, unit), measure.Median(series[i]))
	}
}

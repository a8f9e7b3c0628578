package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
)

const (
	connections = 32
	span        = 1200 * time.Millisecond
	get         = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
)

// servers measures the throughput that watched servers lose. Twins show what watching costs one
// of them; what the tracepoints cost every syscall falls on both, and is timed apart and added.
func (b bench) servers() {
	added := b.syscallCost()
	measure.Show("  added by loopscope, ns", added)
	perSyscall := max(added.Median, 0)
	node := measure.Must(exec.LookPath("node"))

	b.server("Node HTTP", get, 2, perSyscall, func(port int) []string {
		return []string{node, testdata("server.js"), strconv.Itoa(port)}
	}, uprobePairs(node, "uv__io_poll", "uv__stream_io", "uv__server_io", "uv__async_io", "uv__udp_io", "uv__poll_io"))
	b.server("nginx", get, 4, perSyscall, b.nginx, nil)
	b.server("Redis", "GET key\r\n", 4, perSyscall, func(port int) []string {
		return []string{"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--loglevel", "warning"}
	}, nil)
}

func (b bench) nginx(port int) []string {
	config := filepath.Join(b.scratch, fmt.Sprintf("nginx-%d.conf", port))
	measure.Check(os.WriteFile(config, fmt.Appendf(nil, `daemon off; master_process off; pid %s.pid; events {}
http { access_log off; keepalive_requests 1000000000; server { listen 127.0.0.1:%d; return 200 ok; } }`, config, port), 0o600))
	return []string{"nginx", "-e", "stderr", "-c", config}
}

func (b bench) server(name, request string, target, perSyscall float64, command func(port int) []string, peer treatment) {
	var twins [2]measure.Twin
	for i := range twins {
		port := measure.FreePort()
		program := measure.Start(testCore, command(port)...)
		defer program.Stop()
		twins[i] = measure.Twin{PID: program.Process.Pid, Done: measure.Load(port, connections, request)}
	}
	b.throughput(fmt.Sprintf("%s on %d connections", name, connections), twins, target, perSyscall, peer)
}

func (b bench) throughput(name string, twins [2]measure.Twin, target, perSyscall float64, peer treatment) {
	time.Sleep(2 * time.Second)

	perRequest := measure.CostPerRequest(span, twins[0])[0]
	calls := syscallsPerRequest(twins[0])
	hostWide := calls * perSyscall / perRequest
	lost := func(factor measure.Estimate, more float64) measure.Estimate {
		percent := func(f float64) float64 { return 100 * (1 - 1/(f+more)) }
		return measure.Estimate{Median: percent(factor.Median), Low: percent(factor.Low), High: percent(factor.High)}
	}

	fmt.Printf("%s: %.1f µs and %.1f syscalls a request\n", name, perRequest/1e3, calls)
	measure.Show("  the method with nothing attached", measure.Twins(twins, *rounds, span, measure.Untreated))
	ours := lost(measure.Twins(twins, *rounds, span, measure.Watched(b.loopscope, 300*time.Millisecond)), hostWide)
	measure.AtMost("  throughput lost to loopscope, %", ours, target)
	if peer != nil {
		theirs := lost(measure.Twins(twins, *rounds, span, peer), 0)
		measure.Show("  lost to uprobe pairs on the poll and its callbacks, %", theirs)
		measure.AtMost("  loopscope over the uprobe pairs", measure.Estimate{
			Median: ours.Median / theirs.Median, Low: ours.Low / theirs.High, High: ours.High / theirs.Low,
		}, 0.25)
	}
}

// syscallsPerRequest counts one process's syscalls for a span, with perf and a tracefs of its own.
func syscallsPerRequest(twin measure.Twin) float64 {
	const count = `mount -t tracefs none /sys/kernel/tracing 2>/dev/null
echo counting; perf stat -x, -e raw_syscalls:sys_enter -p "$0" sleep 3`
	perf := measure.Start(-1, "unshare", "--mount", "sh", "-c", count, strconv.Itoa(twin.PID))
	defer perf.Stop()
	perf.Await("counting")
	before := twin.Done()
	perf.Await("raw_syscalls")
	calls, _, _ := strings.Cut(perf.Lines.Text(), ",")
	return measure.Must(strconv.ParseFloat(calls, 64)) / float64(twin.Done()-before)
}

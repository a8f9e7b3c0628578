package unwind_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// bench/stacks runs these benchmarks, and reads their median-ms.

// hold starts a Node.js that is stalled for good, so many calls deep, and returns its pid.
func hold(b *testing.B, depth int) int {
	script := filepath.Join(rig.Root(), "bench/stacks/testdata/stall.cjs")
	program := rig.Start(b, rig.Command("node", script, "hold", "1e9", strconv.Itoa(depth)))
	program.Await("holding")
	return program.PID()
}

// reportMedian reports the median of the times that a round gives.
func reportMedian(b *testing.B, round func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, round())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(instrument.Ms(times[len(times)/2]), "median-ms")
}

// withProcess calls use with a process in an Unwinder that has loaded nothing.
func withProcess(b *testing.B, pid int, use func(*unwind.Process)) {
	u := runtimes.NewUnwinder()
	process := u.Open(pid, native.Epoll)
	use(process)
	if err := errors.Join(process.Close(), u.Close()); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkLoadTables(b *testing.B) {
	pid := hold(b, 0)
	reportMedian(b, func() (took time.Duration) {
		withProcess(b, pid, func(process *unwind.Process) {
			start := time.Now()
			process.Warm("libc.", "libuv.")
			took = time.Since(start)
		})
		return took
	})
}

func BenchmarkSample(b *testing.B) {
	for _, depth := range []int{0, 100, 5000} {
		b.Run("depth="+strconv.Itoa(depth), func(b *testing.B) {
			pid := hold(b, depth)
			withProcess(b, pid, func(process *unwind.Process) {
				process.Warm("libc.", "libuv.")
				thread := process.Thread(pid)
				defer thread.Close() //nolint:errcheck // only read
				reportMedian(b, func() time.Duration {
					time.Sleep(2 * time.Millisecond)
					start := time.Now()
					s, err := thread.Sample()
					took := time.Since(start)
					if err == nil && !s.Cut && len(s.Frames) < min(depth, 100) {
						b.Logf("a sample lacks frames: %s", s.Reason)
					}
					return took
				})
			})
		})
	}
}

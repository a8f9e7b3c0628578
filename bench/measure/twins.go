package measure

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Twin is one of two copies of a program that are kept at work on one core at the same time.
type Twin struct {
	PID int
	// Done returns how many requests the program has served so far.
	Done func() uint64
}

// Twins estimates by what factor a treatment raises the CPU time of a request. A machine whose
// speed drifts slows both twins alike, so each round treats one for a span, compares them, and
// swaps. Treat returns its own undoing; [Untreated] checks the method, and must read 1.
func Twins(twins [2]Twin, rounds int, span time.Duration, treat func(pid int) (undo func())) Estimate {
	factors := make([]float64, rounds)
	for round := range factors {
		product := 1.0
		for i, treated := range twins {
			undo := treat(treated.PID)
			costs := CostPerRequest(span, twins[:]...)
			undo()
			product *= costs[i] / costs[1-i]
		}
		factors[round] = math.Sqrt(product)
	}
	return Median(factors)
}

// Untreated is the treatment that does nothing.
func Untreated(int) (undo func()) { return func() {} }

// CostPerRequest returns the nanoseconds of CPU that each program spends on a request, over one span.
func CostPerRequest(span time.Duration, programs ...Twin) []float64 {
	cpu, done := make([]time.Duration, len(programs)), make([]uint64, len(programs))
	for i, p := range programs {
		cpu[i], done[i] = CPUTime(p.PID), p.Done()
	}
	time.Sleep(span)
	costs := make([]float64, len(programs))
	for i, p := range programs {
		costs[i] = float64(CPUTime(p.PID)-cpu[i]) / float64(p.Done()-done[i])
	}
	return costs
}

// CPUTime returns the CPU time that all threads of a process have used.
func CPUTime(pid int) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	Check(unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

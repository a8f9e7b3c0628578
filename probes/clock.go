package probes

import (
	"time"

	"golang.org/x/sys/unix"
)

// Time is a reading of the kernel's monotonic clock, which the probes use. A step in the wall
// clock does not move it.
type Time int64

// Go's monotonic readings are the same clock from another origin, and need no syscall.
var origin, originTime = func() (time.Time, Time) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	return time.Now(), Time(now.Nano())
}()

// Now returns the present time. It errs on the early side by a few microseconds at most.
func Now() Time { return originTime + Time(time.Since(origin)) }

// Sub returns how long after u the time t is.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Wall returns t by the wall clock as it is set now.
func (t Time) Wall() time.Time {
	now := time.Now()
	return now.Add(t.Sub(originTime) - now.Sub(origin))
}

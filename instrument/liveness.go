package instrument

import (
	"cmp"
	"math"
	"os"
	"sync"
	"time"
)

// Liveness says in one word whether a loop is turning.
type Liveness string

// The states of a loop.
const (
	LiveIdle      Liveness = "idle"    // asleep in its poller for the last second, and healthy
	LiveRunning   Liveness = "running" // turning
	LiveSaturated Liveness = "saturated"
	LiveSpinning  Liveness = "spinning"
	LiveStalled   Liveness = "stalled"
	LiveExited    Liveness = "exited"
)

// DefaultThreshold is the length past which a busy stretch is a stall.
const DefaultThreshold = 100 * time.Millisecond

// SlowestSpin is the longest that the turns of a spinning loop take, with a CPU or without.
const SlowestSpin = time.Millisecond

// Stalled reports whether a busy stretch of this length is a stall.
func Stalled(stretch, threshold time.Duration) bool { return stretch > threshold }

const (
	idleAfter = time.Second

	saturatedAbove   = 0.9
	saturatedSeconds = 3

	spinAfter = time.Second
	// spinGap is the longest lapse within one spin.
	spinGap = 250 * time.Millisecond
	// instantPoll is the longest mean wait of a poller that returns at once.
	instantPoll = time.Microsecond
)

// emptyTurn is the most CPU time that a native loop takes here for a turn with next to no work.
// Such a turn is mostly syscalls, whose cost differs tenfold between machines.
var emptyTurn = sync.OnceValue(func() time.Duration {
	const leastTurn, syscallsPerTurn, tries = 10 * time.Microsecond, 50, 10
	fastest := SlowestSpin
	for range tries {
		start := time.Now()
		for range syscallsPerTurn {
			os.Getppid()
		}
		fastest = min(fastest, time.Since(start))
	}
	return max(fastest, leastTurn)
})

// Reading is the few running totals that liveness depends on.
type Reading struct {
	Time       time.Time
	Iterations uint64
	// Busy, Wait and Open are as in [Snapshot].
	Busy, Wait, Open time.Duration
	// OffCPU is the part of Busy in which the thread is known to have been denied a CPU. Time
	// blocked in a syscall is work, and no part of it.
	OffCPU time.Duration
	// Moved counts the bytes read and written, or other units of real work, where known.
	// A loop that moves one or more in every turn is not spinning.
	Moved uint64
}

// Judge decides one loop's liveness from readings taken several times a second.
// It is not safe for concurrent use.
type Judge struct {
	// Threshold is the stall threshold; zero means [DefaultThreshold].
	Threshold time.Duration
	// Overhead is how many times longer a turn without work may take in this runtime than in
	// native code; zero means one.
	Overhead int

	last     Reading
	lastTurn time.Time
	// marks are readings about a second apart, oldest first.
	marks [saturatedSeconds + 1]Reading
	// The spin under way runs from the reading spinFrom to the reading spinTo.
	spinFrom, spinTo Reading
}

// Observe takes the next reading and returns the loop's liveness.
func (j *Judge) Observe(r Reading) Liveness {
	if j.last.Time.IsZero() {
		j.last = r
		for i := range j.marks {
			j.marks[i] = r
		}
		if r.Iterations > 0 {
			j.lastTurn = r.Time
		}
	}
	if r.Iterations != j.last.Iterations {
		j.lastTurn = r.Time
	}
	if newest := &j.marks[saturatedSeconds]; r.Time.Sub(newest.Time) >= time.Second {
		copy(j.marks[:], j.marks[1:])
		*newest = r
	}
	j.followSpin(&r)
	j.last = r

	switch {
	case Stalled(r.Open, cmp.Or(j.Threshold, DefaultThreshold)):
		return LiveStalled
	case j.spinTo.Time.Sub(j.spinFrom.Time) > spinAfter:
		return LiveSpinning
	case j.Recent() > saturatedAbove && r.Time.Sub(j.marks[0].Time) >= saturatedSeconds*time.Second:
		return LiveSaturated
	case r.Open > 0 || r.Time.Sub(j.lastTurn) < idleAfter:
		return LiveRunning
	}
	return LiveIdle
}

func (j *Judge) followSpin(r *Reading) {
	turns := time.Duration(r.Iterations - j.last.Iterations)
	onCPU := r.Busy - r.OffCPU - (j.last.Busy - j.last.OffCPU)
	empty := turns*SlowestSpin > r.Time.Sub(j.last.Time) &&
		r.Wait-j.last.Wait <= turns*instantPoll &&
		onCPU <= turns*emptyTurn()*time.Duration(max(j.Overhead, 1)) &&
		r.Moved-j.last.Moved < uint64(turns)
	switch {
	case empty && j.spinFrom.Time.IsZero():
		j.spinFrom, j.spinTo = j.last, *r
	case empty:
		j.spinTo = *r
	case !j.spinFrom.Time.IsZero() && r.Time.Sub(j.spinTo.Time) > spinGap:
		j.spinFrom, j.spinTo = Reading{}, Reading{}
	}
}

// Recent returns the utilization of the last three or four seconds.
func (j *Judge) Recent() float64 {
	busy := j.last.Busy - j.marks[0].Busy
	return share(busy, busy+j.last.Wait-j.marks[0].Wait)
}

// Spin describes the spin under way. Call it only while Observe returns [LiveSpinning].
func (j *Judge) Spin() Event {
	length, turns := j.spinTo.Time.Sub(j.spinFrom.Time), j.spinTo.Iterations-j.spinFrom.Iterations
	return Event{Type: Spin, Start: j.spinFrom.Time, DurationMS: Ms(length), TurnsPerSecond: math.Floor(float64(turns) / length.Seconds())}
}

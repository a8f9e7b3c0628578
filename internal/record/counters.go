// Package record lays out the memory in which an embedded loop keeps its measurements, and reads
// them back: in the loop's own process for its snapshots, and in the agent from outside.
//
// Every word has one writer, which uses plain stores, and means something by itself. A reader
// therefore takes no lock and never waits, even for a writer that is frozen halfway. The memory
// is mapped outside the Go heap and holds no pointers.
package record

import (
	"math"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Never is a time that the loop's clock does not reach.
const Never = time.Duration(math.MaxInt64)

// Counters is what the loop's own thread writes. Times are read from the clock of its process,
// which starts at zero.
type Counters struct {
	// Open is when the busy stretch under way began. During a wait it is when the wait will be
	// overdue, so a loop that is due but kept from running reads as busy.
	Open time.Duration
	// Phase, Kind and PC say what is running: an [instrument.Phase], and the kind of handle and
	// entry point of the callback. Calls counts all callbacks.
	Phase, Kind, PC, Calls uint64
	// Moved counts units of real work, as in [instrument.Reading].
	Moved                        uint64
	Iterations, Wakeups, Events  uint64
	ByEvent, ByTimeout, BySignal uint64
	Reasons                      [Reasons]uint64
	Callbacks                    [instrument.PhaseSlots]uint64
	// Active counts the active handles and requests.
	Active [Kinds]int64
	// Life runs while the loop does, on the thread TID.
	Life Stopwatch
	TID  int64

	Stretches, Asked, Lateness, TimerLateness instrument.Histogram
	Phases                                    [instrument.PhaseSlots]instrument.Histogram
	Jobs                                      Jobs

	// Turns counts the stretches that have ended. Flight[Turns%FlightLength] is the one under way.
	Turns  uint64
	Flight [FlightLength]Turn
}

// FlightLength is the number of turns in the flight record.
const FlightLength = 32

// Turn is one busy stretch, with the wait before it.
type Turn struct {
	Start, Wait time.Duration
	Phases      [instrument.PhaseSlots]time.Duration
}

// Stopwatch is a running total of time in one word, so that it is never seen half updated.
// The low bit says whether it runs; the rest is the total, less the start time while it does.
type Stopwatch time.Duration

// Start starts a stopwatch that is stopped.
func (w *Stopwatch) Start(now time.Duration) { *w = (*w>>1-Stopwatch(now))<<1 | 1 }

// Stop stops the stopwatch.
func (w *Stopwatch) Stop(now time.Duration) { *w = Stopwatch(w.Read(now)) << 1 }

// Read returns the total at the given time.
func (w Stopwatch) Read(now time.Duration) time.Duration {
	if w&1 == 0 {
		return time.Duration(w >> 1)
	}
	return time.Duration(w>>1) + now
}

// Jobs holds the times of finished pool jobs, indexed by their [Kind].
type Jobs [JobKinds]struct{ Queued, Running, Delivery instrument.Histogram }

// Merge adds all that other holds.
func (j *Jobs) Merge(other *Jobs) {
	for kind := range j {
		j[kind].Queued.Merge(&other[kind].Queued)
		j[kind].Running.Merge(&other[kind].Running)
		j[kind].Delivery.Merge(&other[kind].Delivery)
	}
}

// Gauges is the state of the process's thread pool.
type Gauges struct{ Threads, Busy, Queued, PeakQueued int64 }

// Pool returns the pool as the model has it, or nil if it has never been used.
func (g Gauges) Pool(jobs *Jobs) *instrument.Pool {
	if g.Threads <= 0 {
		return nil
	}
	pool := &instrument.Pool{
		Threads: int(g.Threads), Busy: int(g.Busy), Queued: int(g.Queued), PeakQueued: int(g.PeakQueued),
		DepthKnown: true, Share: 1, Jobs: map[instrument.JobKind]*instrument.JobStats{},
	}
	for kind := range jobs {
		if j := &jobs[kind]; j.Queued.Count() > 0 {
			pool.Jobs[Kind(kind).Job()] = &instrument.JobStats{
				Queued: clean(&j.Queued), Running: clean(&j.Running), Delivery: new(clean(&j.Delivery)),
			}
		}
	}
	return pool
}

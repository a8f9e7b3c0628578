package otelloop

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/loopscope/loopscope/instrument"
)

type metricKind uint8

const (
	gauge   metricKind = iota // a level that makes no sense added up
	upDown                    // a level that adds up: OpenTelemetry's UpDownCounter
	counter                   // a total that only grows
	histogram
)

// metric defines one metric for every output.
type metric struct {
	name, unit, help string
	kind             metricKind
	// by is the attribute that tells a subject's points apart, if it has several.
	by attribute.Key
	// stalls marks a histogram in which stalls show. It has exemplars, and finer classic buckets.
	stalls bool
	// shared marks what is known even of a poller that threads share, and live what ends with the loop.
	shared, live bool
	// provisional marks a total that includes the stretch under way, which a source may revise.
	provisional bool
	// read adds the points that were measured.
	read func(s *instrument.Snapshot, out *pointList)
}

var livenessStates = []instrument.Liveness{
	instrument.LiveIdle, instrument.LiveRunning, instrument.LiveSaturated,
	instrument.LiveSpinning, instrument.LiveStalled, instrument.LiveExited,
}

var causes = []instrument.Cause{
	instrument.CauseCPU, instrument.CauseGC, instrument.CauseIO, instrument.CauseLock,
	instrument.CauseSleep, instrument.CauseChild, instrument.CausePaging, instrument.CauseThrottled,
	instrument.CausePreempted, instrument.CauseStopped, instrument.CauseUnknown,
}

var loopMetrics = []*metric{{
	name: "eventloop.liveness", unit: "{loop}", kind: upDown, by: "eventloop.liveness.state", shared: true,
	help: "1 for the state that the loop is in, 0 for the others.",
	read: func(s *instrument.Snapshot, out *pointList) {
		for _, state := range livenessStates {
			var in float64
			if state == s.Liveness {
				in = 1
			}
			out.number(string(state), in)
		}
	},
}, {
	name: "eventloop.utilization", unit: "1", kind: gauge, live: true,
	help: "Busy time over wall time in the last few seconds.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", s.Recent) },
}, {
	name: "eventloop.time", unit: "s", kind: counter, by: "eventloop.state", provisional: true,
	help: "Time spent busy, and waiting in the poller.",
	read: func(s *instrument.Snapshot, out *pointList) {
		out.number("busy", s.Busy.Seconds())
		out.number("wait", s.Wait.Seconds())
	},
}, {
	name: "eventloop.iterations", unit: "{iteration}", kind: counter, shared: true,
	help: "Turns of the loop.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", float64(s.Iterations)) },
}, {
	name: "eventloop.events", unit: "{event}", kind: counter, shared: true,
	help: "Events that the poller returned.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", float64(s.Events)) },
}, {
	name: "eventloop.lag", unit: "s", kind: histogram, stalls: true, provisional: true,
	help: "How long an event arriving at a random moment would wait. One count for each microsecond.",
	read: func(s *instrument.Snapshot, out *pointList) {
		lag := s.Lag()
		out.buckets("", &lag, lagSum(&lag))
	},
}, {
	name: "eventloop.busy.duration", unit: "s", kind: histogram, stalls: true,
	help: "Length of the busy stretches that have ended.",
	read: func(s *instrument.Snapshot, out *pointList) { out.histogram("", &s.Stretches) },
}, {
	name: "eventloop.busy.age", unit: "s", kind: gauge, live: true,
	help: "Age of the busy stretch under way, or 0 during a wait.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", s.Open.Seconds()) },
}, {
	name: "eventloop.busy.time", unit: "s", kind: counter, by: keyCause, provisional: true,
	help: "Busy time by where it went.",
	read: func(s *instrument.Snapshot, out *pointList) { seconds(s.Spent, out) },
}, {
	name: "eventloop.blocked.time", unit: "s", kind: counter, by: keySyscall, provisional: true,
	help: "Busy time spent blocked in a system call.",
	read: func(s *instrument.Snapshot, out *pointList) { seconds(s.Blocked, out) },
}, {
	name: "eventloop.stalls", unit: "{stall}", kind: counter, by: keyCause,
	help: "Stalls that have ended.",
	read: func(s *instrument.Snapshot, out *pointList) {
		// A series that began at 1 would hide the first stall from increase().
		for _, cause := range causes {
			out.number(string(cause), float64(s.Stalls[cause]))
		}
	},
}, {
	name: "eventloop.phase.duration", unit: "s", kind: histogram, by: keyPhase,
	help: "Length of each pass through a phase.",
	read: func(s *instrument.Snapshot, out *pointList) {
		for phase, stats := range s.Phases {
			if stats != nil {
				out.histogram(instrument.Phase(phase).String(), &stats.Durations)
			}
		}
	},
}, {
	name: "eventloop.phase.coverage", unit: "1", kind: gauge,
	help: "Share of the time during which phases were timed. Below 1 their durations are estimates.",
	read: func(s *instrument.Snapshot, out *pointList) {
		if s.PhaseShare > 0 {
			out.number("", s.PhaseShare)
		}
	},
}, {
	name: "eventloop.polls", unit: "{poll}", kind: counter, by: "eventloop.poll.timeout.kind",
	help: "Polls by the timeout asked for.",
	read: func(s *instrument.Snapshot, out *pointList) {
		out.number("zero", float64(s.Poll.Zero))
		out.number("finite", float64(s.Poll.Finite))
		out.number("infinite", float64(s.Poll.Infinite))
	},
}, {
	name: "eventloop.poll.returns", unit: "{poll}", kind: counter, by: "eventloop.poll.ended_by",
	help: "Polls by what ended them.",
	read: func(s *instrument.Snapshot, out *pointList) {
		out.number("event", float64(s.Poll.ByEvent))
		out.number("timeout", float64(s.Poll.ByTimeout))
		out.number("signal", float64(s.Poll.BySignal))
	},
}, {
	name: "eventloop.poll.timeout", unit: "s", kind: histogram,
	help: "The finite timeouts asked for.",
	read: func(s *instrument.Snapshot, out *pointList) { out.histogram("", &s.Poll.Asked) },
}, {
	name: "eventloop.poll.lateness", unit: "s", kind: histogram,
	help: "How long after its timeout a poll that timed out returned.",
	read: func(s *instrument.Snapshot, out *pointList) { out.histogram("", &s.Poll.Lateness) },
}, {
	name: "eventloop.timer.lateness", unit: "s", kind: histogram,
	help: "How long after it was due a timer ran.",
	read: func(s *instrument.Snapshot, out *pointList) { out.histogram("", s.TimerLateness) },
}, {
	name: "eventloop.handles", unit: "{handle}", kind: upDown, by: keyHandle, live: true,
	help: "Active handles.",
	read: func(s *instrument.Snapshot, out *pointList) {
		for kind, n := range s.Handles {
			out.number(kind, float64(n))
		}
	},
}, {
	name: "nodejs.eventloop.utilization", unit: "1", kind: gauge, live: true,
	help: "Event loop utilization.",
	read: func(s *instrument.Snapshot, out *pointList) {
		if s.Runtime == instrument.RuntimeNode {
			out.number("", s.Recent)
		}
	},
}, {
	name: "nodejs.eventloop.time", unit: "s", kind: counter, by: "nodejs.eventloop.state", provisional: true,
	help: "Cumulative duration of time the event loop has been in each state.",
	read: func(s *instrument.Snapshot, out *pointList) {
		if s.Runtime == instrument.RuntimeNode {
			out.number("active", s.Busy.Seconds())
			out.number("idle", s.Wait.Seconds())
		}
	},
}}

// poolMetrics are read once for each process, from a snapshot that has its pool.
var poolMetrics = []*metric{{
	name: "eventloop.pool.size", unit: "{thread}", kind: upDown, live: true,
	help: "Threads in the pool.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", float64(s.Pool.Threads)) },
}, {
	name: "eventloop.pool.busy", unit: "{thread}", kind: upDown, live: true,
	help: "Threads that are running a job.",
	read: func(s *instrument.Snapshot, out *pointList) { out.number("", float64(s.Pool.Busy)) },
}, {
	name: "eventloop.pool.queue.depth", unit: "{job}", kind: upDown, live: true,
	help: "Jobs that wait for a thread.",
	read: func(s *instrument.Snapshot, out *pointList) {
		if s.Pool.DepthKnown {
			out.number("", float64(s.Pool.Queued))
		}
	},
}, {
	name: "eventloop.pool.queue.duration", unit: "s", kind: histogram, by: keyJobKind,
	help: "How long finished jobs waited for a thread.",
	read: func(s *instrument.Snapshot, out *pointList) {
		for kind, jobs := range countedJobs(s.Pool) {
			out.histogram(string(kind), &jobs.Queued)
		}
	},
}, {
	name: "eventloop.pool.run.duration", unit: "s", kind: histogram, by: keyJobKind,
	help: "How long finished jobs ran.",
	read: func(s *instrument.Snapshot, out *pointList) {
		for kind, jobs := range countedJobs(s.Pool) {
			out.histogram(string(kind), &jobs.Running)
		}
	},
}, {
	name: "eventloop.pool.coverage", unit: "1", kind: gauge,
	help: "Share of the time during which jobs were timed. Below 1 their durations are estimates.",
	read: func(s *instrument.Snapshot, out *pointList) {
		if s.Pool.Share > 0 {
			out.number("", s.Pool.Share)
		}
	},
}}

func seconds[K ~string](durations map[K]time.Duration, out *pointList) {
	for key, d := range durations {
		out.number(string(key), d.Seconds())
	}
}

// lagSum returns the sum in seconds, which a Duration could not hold. Unlike the rounded mean
// times the count, it never shrinks.
func lagSum(lag *instrument.Histogram) (sum float64) {
	for i := 1; i < instrument.Buckets; i++ {
		sum += float64(lag.Counts[i]) * float64(instrument.Middle(i))
	}
	return sum / float64(time.Second)
}

// countedJobs returns nothing where the jobs' number is unknown, since a histogram states one.
func countedJobs(pool *instrument.Pool) map[instrument.JobKind]*instrument.JobStats {
	if pool.Uncounted {
		return nil
	}
	return pool.Jobs
}

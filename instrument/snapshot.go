package instrument

import (
	"fmt"
	"time"
)

// Identity names a loop. It holds no command-line argument but the script's name, and nothing
// from the environment but a declared service name.
type Identity struct {
	// Loop is the loop's id, unique on its host across restarts and safe in a URL.
	Loop string `json:"loop"`
	PID  int    `json:"pid"`
	TID  int    `json:"tid,omitempty"`
	// Service is what a person would call the process: its declared name, else its script's
	// or its program's.
	Service string `json:"service"`
	// Thread tells the loop from others of its process. It is empty on the main thread.
	Thread         string `json:"thread,omitempty"`
	Script         string `json:"script,omitempty"`
	Executable     string `json:"executable,omitempty"`
	Runtime        string `json:"runtime"`
	RuntimeVersion string `json:"runtime_version,omitempty"`
	Container      string `json:"container_id,omitempty"`
	ContainerName  string `json:"container_name,omitempty"`
	Pod            string `json:"pod,omitempty"`
	PodUID         string `json:"pod_uid,omitempty"`
	Namespace      string `json:"namespace,omitempty"`
	// ProcessStart tells the process from an earlier one with the same PID.
	ProcessStart time.Time `json:"process_start,omitzero"`
}

// Values of Identity.Runtime that other packages act on.
const (
	RuntimeNode     = "node"
	RuntimeEmbedded = "embedded"
)

// Title returns the loop's name in a sentence, such as "api (node 4312)".
func (id *Identity) Title() string {
	if id.Thread != "" {
		return fmt.Sprintf("%s (%s %d, %s)", id.Service, id.Runtime, id.PID, id.Thread)
	}
	return fmt.Sprintf("%s (%s %d)", id.Service, id.Runtime, id.PID)
}

// Snapshot is all that is known of one loop at one moment. Counts and durations add up from
// Since. Its maps and pointers may be shared between snapshots and must not be changed.
type Snapshot struct {
	Identity
	Time  time.Time
	Since time.Time

	Liveness Liveness
	// Recent is the utilization of the last few seconds.
	Recent float64
	// SharedPoller says that several threads take turns at the poller, as in Go. Only
	// Iterations, Wakeups and Events are then known.
	SharedPoller bool
	// Quiet says that the loop is listed but raises no events.
	Quiet bool

	Iterations uint64
	// Wakeups counts the polls that returned events, and Events those events.
	Wakeups, Events uint64
	// Busy and Wait add up to the loop's measured life, the open stretch or wait included.
	Busy, Wait time.Duration
	// Open is the age of the busy stretch under way, or zero during a wait.
	Open time.Duration
	// Phase is the phase that the loop is in, if that is known.
	Phase Phase
	// Stretches holds the busy stretches that have ended.
	Stretches Histogram
	Poll      PollStats

	// Spent divides Busy by where it went, and Blocked its blocked part by syscall.
	Spent   map[Cause]time.Duration
	Blocked map[string]time.Duration

	// Phases is nil for a phase that is not timed.
	Phases [PhaseSlots]*PhaseStats
	// PhaseShare is the share of the loop's life during which phases were timed. Below 1,
	// Phases are estimates, already scaled up.
	PhaseShare float64
	// PhaseNote says why phases are not timed.
	PhaseNote     string
	TimerLateness *Histogram
	// Handles and Requests count the active ones by kind, or under [AnyKind].
	Handles, Requests map[string]int
	// Pool is the process's thread pool. All loops of a process report the same one.
	Pool *Pool

	// Stalls counts the stalls that have ended, folded ones too.
	Stalls map[Cause]uint64
	// LastStall is the stall under way, or else the latest.
	LastStall *Event
}

// AnyKind is the key of a count whose kinds cannot be told apart.
const AnyKind = "any"

// Utilization returns busy time over wall time since measuring began.
func (s *Snapshot) Utilization() float64 { return share(s.Busy, s.Busy+s.Wait) }

func share(part, whole time.Duration) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(float64(part)/float64(whole), 0), 1)
}

// PollStats describes the timeouts that a loop gave its poller.
type PollStats struct {
	// Zero, Finite and Infinite count the polls by the timeout asked for.
	Zero, Finite, Infinite uint64
	// ByEvent, ByTimeout and BySignal count them by what ended them.
	ByEvent, ByTimeout, BySignal uint64
	// Asked holds the finite timeouts.
	Asked Histogram
	// Lateness holds how long after its finite timeout a poll that timed out returned.
	Lateness Histogram
	// Reasons counts the polls by the rule that chose the timeout. Only the embedded loop knows it.
	Reasons map[string]uint64
}

package instrument

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"
)

// State says whether an event's fault is over.
type State string

// An event is reported as Ongoing any number of times, and as Ended at most once.
const (
	Ongoing State = "ongoing"
	Ended   State = "ended"
)

// Cause is where a loop's busy time went.
type Cause string

// The causes.
const (
	CauseCPU       Cause = "cpu"
	CauseGC        Cause = "gc"
	CauseIO        Cause = "io"
	CauseLock      Cause = "lock"
	CauseSleep     Cause = "sleep"
	CauseChild     Cause = "child"
	CausePaging    Cause = "paging"
	CauseThrottled Cause = "throttled"
	CausePreempted Cause = "preempted"
	CauseStopped   Cause = "stopped"
	CauseUnknown   Cause = "unknown"
)

// DeniesCPU reports whether the cause is that a thread was ready to run, and was not let.
func (c Cause) DeniesCPU() bool { return c == CauseThrottled || c == CausePreempted }

// ShowsOnStack reports whether a sample of the stack tells the cause from others. The rest can
// befall any code.
func (c Cause) ShowsOnStack() bool {
	return slices.Contains([]Cause{CauseCPU, CauseGC, CauseIO, CauseLock, CauseSleep, CauseChild}, c)
}

// MainCause returns the cause with the most time in a breakdown.
func MainCause(breakdown map[Cause]float64) Cause {
	main, most := CauseUnknown, 0.0
	for cause, ms := range breakdown {
		if ms > most || ms == most && ms > 0 && cause < main {
			main, most = cause, ms
		}
	}
	return main
}

// LoadingModules is what a loop is doing in require or import.
const LoadingModules = "loading modules"

// Event reports a fault of one of the [Kinds]. Every report of one fault has the same ID
// and all that is known so far. A published event's slices and maps must not be changed.
type Event struct {
	Type  EventType `json:"type"`
	ID    string    `json:"id"`
	State State     `json:"state"`
	// Time is when the report was made, Start when the fault began.
	Time       time.Time `json:"time"`
	Start      time.Time `json:"start"`
	DurationMS float64   `json:"duration_ms"`
	// BeganBeforeAttach says that Start is only when watching began.
	BeganBeforeAttach bool `json:"began_before_attach,omitempty"`
	// Count is how many like events this one stands for, itself the longest of them, and
	// TotalMS their length together. Both are absent unless a storm was folded.
	Count   int     `json:"count,omitempty"`
	TotalMS float64 `json:"total_ms,omitempty"`
	Identity

	Phase     Phase             `json:"phase,omitzero"`
	Cause     Cause             `json:"cause,omitempty"`
	Breakdown map[Cause]float64 `json:"breakdown_ms,omitempty"`
	Syscall   string            `json:"syscall,omitempty"`
	// Target is the path of the file or the peer of the socket that Syscall waits for.
	Target string `json:"target,omitempty"`
	// Doing says what the stacks show the time to go to, where that says more than the cause. It is
	// a phrase such as [LoadingModules].
	Doing string `json:"doing,omitempty"`
	// Command is the one that a server such as Redis was carrying out.
	Command string `json:"command,omitempty"`
	// Own is absent where Breakdown tells it: see [Event.OwnPart]. With a Count, it is the longest
	// that any of those events had.
	Own *OwnPart `json:"own,omitempty"`
	// ManyCallbacks says that the culprit ran in many short callbacks. Overload says that the time
	// is spread over so much code that there is no one culprit.
	ManyCallbacks bool `json:"many_callbacks,omitempty"`
	Overload      bool `json:"overload,omitempty"`
	// Handle and Callback name what the embedded loop was running.
	Handle   string `json:"handle,omitempty"`
	Callback string `json:"callback,omitempty"`
	// Context is the context that the callback carries, if any.
	Context context.Context `json:"-"`

	// Stack is the stack to blame, innermost frame first.
	Stack []Frame `json:"stack,omitempty"`
	// StackCut says that outer frames are left out, and StackNote why frames are missing.
	StackCut  bool     `json:"stack_cut,omitempty"`
	StackNote string   `json:"stack_note,omitempty"`
	Samples   []Sample `json:"samples,omitempty"`
	// Flight holds the embedded loop's last iterations before the stall, oldest first.
	Flight []Iteration `json:"flight,omitempty"`

	// TurnsPerSecond is how fast a spinning loop turns.
	TurnsPerSecond float64 `json:"turns_per_second,omitempty"`
	Starvation

	// Fingerprint is the same for events with the same cause and culprit.
	Fingerprint string `json:"fingerprint"`
	Summary     string `json:"summary"`
	// Advice says in a line what to do, in the words of the loop's runtime where it has its own.
	Advice string `json:"advice,omitempty"`
}

// Iteration is one turn of the embedded loop.
type Iteration struct {
	Start    time.Time         `json:"start"`
	WaitMS   float64           `json:"wait_ms"`
	PhasesMS map[Phase]float64 `json:"phases_ms,omitempty"`
}

// NewID returns a fresh id for a loop or an event: 16 hexadecimal digits.
func NewID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Ms returns d in milliseconds, to the microsecond.
func Ms(d time.Duration) float64 { return float64(d.Round(time.Microsecond).Microseconds()) / 1e3 }

// FromMs is the inverse of [Ms].
func FromMs(ms float64) time.Duration { return time.Duration(math.Round(ms*1e3)) * time.Microsecond }

// Duration returns how long the fault has lasted.
func (e *Event) Duration() time.Duration { return FromMs(e.DurationMS) }

// Culprit returns the innermost frame that may be blamed. It returns nil if there is
// none, or if the code is not to blame: for overload, or when the thread was kept from running
// and would not have stalled otherwise.
func (e *Event) Culprit() *Frame {
	if e.Overload || e.Cause == CauseStopped || e.Cause.DeniesCPU() && !Stalled(e.ownTime(), DefaultThreshold) {
		return nil
	}
	return Suspect(e.Stack)
}

// ownTime returns how much of a stall was its code's own doing.
func (e *Event) ownTime() (own time.Duration) {
	for cause, ms := range e.Breakdown {
		if !cause.Imposed() {
			own += FromMs(ms)
		}
	}
	return own
}

// Seal derives Fingerprint and Summary from the other fields, and stamps the report's time.
func (e *Event) Seal(now time.Time) {
	e.Time, e.Summary = now, e.Verdict()

	// Lines are left out, since samples of one function land on several, and all move when lines
	// are added above. So is the code that happened to set off a collection, and which of a
	// package's functions happened to be seen.
	var function, file string
	switch culprit := e.Culprit(); {
	case culprit == nil || e.Cause == CauseGC:
	case culprit.Package != "":
		file = culprit.Package
	default:
		function, file = culprit.Function+culprit.CodeID, culprit.File
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []any{
		e.Type, e.Service, e.Cause, fmt.Sprint(e.Overload), function, file, e.HeldBy, e.Work + e.Command,
	}))
	e.Fingerprint = hex.EncodeToString(sum[:8])
}

package instrument

import "time"

// TestRunnerWork is what a loop is doing in a test runner's own code.
const TestRunnerWork = "doing the test runner's own work"

// OwnPart is the part of a stall that the program answers for. The rest went to loading modules, to
// a test runner's own work, or to being preempted, throttled or stopped.
type OwnPart struct {
	// MS is the longest that the program's own code held the loop. Each test counts by itself.
	MS float64 `json:"ms"`
	// Culprit is where most of that time went, if a stack showed it.
	Culprit *Frame `json:"culprit,omitempty"`
	// Excuse is what most of the rest went to: [LoadingModules], [TestRunnerWork] or a [Cause].
	Excuse string `json:"excuse,omitempty"`
}

// Duration returns MS.
func (p OwnPart) Duration() time.Duration { return FromMs(p.MS) }

// Where returns the culprit for a person, with its package if it has one. It needs a Culprit.
func (p OwnPart) Where() string {
	if p.Culprit.Package != "" {
		return p.Culprit.Package + " (" + p.Culprit.String() + ")"
	}
	return p.Culprit.String()
}

// Imposed reports whether the cause is that something outside the program kept its thread from running.
func (c Cause) Imposed() bool { return c.DeniesCPU() || c == CauseStopped }

// OwnPart returns Own. Without that, the program answers for all the time that was not imposed on it.
func (e *Event) OwnPart() OwnPart {
	if e.Own != nil {
		return *e.Own
	}
	part, imposed := OwnPart{MS: e.DurationMS}, map[Cause]float64{}
	if !e.Overload {
		part.Culprit = Suspect(e.Stack)
	}
	for cause, ms := range e.Breakdown {
		if cause.Imposed() {
			part.MS, imposed[cause] = max(part.MS-ms, 0), ms
		}
	}
	if len(imposed) > 0 {
		part.Excuse = string(MainCause(imposed))
	}
	return part
}

// IsChore reports whether most of a stall went to loading modules or to a test runner's own work.
func (e *Event) IsChore() bool { return e.Doing == LoadingModules || e.Doing == TestRunnerWork }

// ownClause names code that would have stalled the loop by itself, where the verdict is about other work.
func (e *Event) ownClause() string {
	own := e.OwnPart()
	if !e.IsChore() || e.Own == nil || e.Count > 1 || own.Culprit == nil || !Stalled(own.Duration(), DefaultThreshold) {
		return ""
	}
	return "; " + FormatDuration(own.Duration()) + " of that was in " + own.Where()
}

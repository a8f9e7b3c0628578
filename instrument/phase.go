package instrument

import (
	"fmt"
	"slices"
)

// Phase is one step of a libuv iteration. Time blocked in the poller belongs to no phase,
// and a loop that is not libuv's has only Poll.
type Phase uint8

// The phases, in the order in which libuv documents them.
const (
	NoPhase Phase = iota // not known, or waiting
	Timers
	Pending
	Idle
	Prepare
	Poll // the I/O callbacks
	Check
	Closing

	// PhaseSlots is the length of an array indexed by Phase.
	PhaseSlots = int(Closing) + 1
)

var phaseNames = [PhaseSlots]string{"", "timers", "pending", "idle", "prepare", "poll", "check", "closing"}

func (p Phase) String() string { return phaseNames[p] }

// MarshalText returns the phase's name.
func (p Phase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText accepts a phase's name.
func (p *Phase) UnmarshalText(name []byte) error {
	i := slices.Index(phaseNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown phase %q", name)
	}
	*p = Phase(i)
	return nil
}

// PhaseStats is what is known of one phase of one loop.
type PhaseStats struct {
	// Durations has one record for each pass through the phase.
	Durations Histogram
	// Callbacks counts the callbacks run. Only the embedded loop knows it.
	Callbacks uint64
}

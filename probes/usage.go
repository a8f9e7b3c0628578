package probes

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/syscalls"
)

// Stretch is a busy stretch, whole or so far.
type Stretch struct {
	Start, End Time
	// BeforeAttach says that Start is only when the loop was found.
	BeforeAttach bool
	Usage
}

// Length returns how long the stretch is.
func (s *Stretch) Length() time.Duration { return s.End.Sub(s.Start) }

// Usage says where busy time went.
type Usage struct {
	Spent map[instrument.Cause]time.Duration
	// Blocked divides the time asleep in a syscall by the syscall's name.
	Blocked map[string]time.Duration
}

// otherSyscalls names the time of syscalls past the number that a loop has room for.
const otherSyscalls = "other"

// Syscall returns the syscall with the most time among those of a cause, if there is one.
func (u *Usage) Syscall(cause instrument.Cause) (name string) {
	for candidate, d := range u.Blocked {
		if candidate != otherSyscalls && syscalls.Cause(candidate) == cause && d > u.Blocked[name] {
			name = candidate
		}
	}
	return name
}

// offCPU is the probes' struct off_cpu.
type offCPU bpfOffCpu

var causeOfPlace = [...]instrument.Cause{
	bpfPlacePREEMPTED: instrument.CausePreempted,
	bpfPlaceTHROTTLED: instrument.CauseThrottled,
	bpfPlaceSTOPPED:   instrument.CauseStopped,
	bpfPlacePAGING:    instrument.CausePaging,
}

func (o *offCPU) add(other *offCPU) {
	for i, ns := range other.In {
		o.In[i] += ns
	}
	for i, ns := range other.Blocked {
		o.Blocked[i] += ns
	}
}

func (o *offCPU) subtract(other *offCPU) {
	for i, ns := range other.In {
		o.In[i] -= min(ns, o.In[i])
	}
	for i, ns := range other.Blocked {
		o.Blocked[i] -= min(ns, o.Blocked[i])
	}
}

// usage divides a busy time, of which o was spent off the CPU.
func (o offCPU) usage(busy time.Duration, numbers *[len(offCPU{}.Blocked)]uint32) Usage {
	u := Usage{Spent: map[instrument.Cause]time.Duration{}}
	spend := func(cause instrument.Cause, d time.Duration) {
		if d > 0 {
			u.Spent[cause] += d
			busy -= d
		}
	}
	for place, cause := range causeOfPlace {
		spend(cause, time.Duration(o.In[place]))
	}
	for i, ns := range o.Blocked {
		if ns == 0 {
			continue
		}
		name := otherSyscalls
		if numbers[i] != 0 {
			name = syscalls.Name(int(numbers[i] - 1))
		}
		if u.Blocked == nil {
			u.Blocked = map[string]time.Duration{}
		}
		u.Blocked[name] += time.Duration(ns)
		spend(syscalls.Cause(name), time.Duration(ns))
	}
	spend(instrument.CauseCPU, busy)
	return u
}

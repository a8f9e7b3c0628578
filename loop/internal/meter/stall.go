package meter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

// maxSites bounds the callbacks, and the waits, that are told apart in one stall.
const maxSites = 256

// ending is the loop's own account of a stall.
type ending struct {
	turn   record.Turn
	end    time.Duration
	flight []record.Turn
}

// flight returns the turns before the one under way, oldest first.
func flight(c *record.Counters) []record.Turn {
	var turns []record.Turn
	for n, end := c.Turns-min(c.Turns, record.FlightLength-1), c.Turns; n < end; n++ {
		turns = append(turns, c.Flight[n%record.FlightLength])
	}
	return turns
}

// site is a callback that was seen running.
type site struct {
	phase instrument.Phase
	kind  record.Kind
	pc    uintptr
	ctx   *context.Context
}

// stall gathers the evidence on one long stretch.
type stall struct {
	episode.Episode
	monitor *Monitor
	start   time.Duration
	flight  []record.Turn

	// seen is when the stretch was last looked at, or zero, and thread what the kernel said then.
	seen   time.Duration
	thread thread
	sites  map[site]time.Duration

	spent map[instrument.Cause]time.Duration
	// blocked is time off the CPU that no stack has explained yet.
	blocked time.Duration
	state   state
	waits   map[blame.Activity]time.Duration

	nextStack time.Duration
	profile   blame.Profile
	stackNote string
}

func newStall(m *Monitor, start time.Duration) *stall {
	return &stall{
		Episode: episode.Episode{Publish: m.publish}, monitor: m, start: start, nextStack: start + m.threshold*6/10,
		sites: map[site]time.Duration{}, spent: map[instrument.Cause]time.Duration{}, waits: map[blame.Activity]time.Duration{},
		stackNote: "the watchdog did not get to run during the stall",
	}
}

// look charges the time since the last look to what the loop is doing now, and takes its stack if
// one is due. It discards all that it saw if the stretch has ended meanwhile.
func (s *stall) look() {
	c := s.monitor.reader.Counters
	tid := int(c.TID)
	waiting := readWait(tid) // before taking a stack disturbs the thread
	var stack capture
	if s.seen != 0 && Now() >= s.nextStack { // a stack can be slow to take
		stack = captureStack(s.monitor.id.Loop, s.profile.Len() == 0)
		s.nextStack = Now() + min(max(s.monitor.threshold/4, (Now()-s.start)/8), 5*time.Second)
	}
	now, thread, calls := Now(), readThread(tid), c.Calls
	here := site{c.CurrentPhase(), record.Kind(c.Kind), uintptr(c.PC), s.monitor.ctx.Load()}
	if s.flight == nil {
		s.flight = flight(c)
	}
	if c.Open != s.start {
		return
	}

	if stack.frames != nil {
		s.state = stack.state
		s.profile.Add(blame.Sample{Stack: stack.frames, Cut: stack.cut, Activity: stack.state.activity(waiting)}, Time(now))
	}
	s.stackNote = cmp.Or(stack.note, s.stackNote)
	s.profile.Running(calls, Time(now))
	if s.seen == 0 {
		s.seen, s.thread = now, thread
	}
	elapsed := now - s.seen
	if _, known := s.sites[here]; known || len(s.sites) < maxSites {
		s.sites[here] += elapsed + 1
	}
	s.charge(elapsed, thread, waiting)
	s.seen, s.thread = now, thread
}

// charge divides elapsed between running, waiting for a CPU, and being blocked.
func (s *stall) charge(elapsed time.Duration, now thread, waiting blame.Activity) {
	blocked := s.state.blocked
	if blocked == "" && waiting.Syscall != "" {
		blocked = waiting.Cause
	}
	if now.known && s.thread.known {
		cpu, delay := now.cpu-s.thread.cpu, now.delay-s.thread.delay
		s.spent[cmp.Or(s.state.running, instrument.CauseCPU)] += cpu
		s.spent[instrument.CausePreempted] += delay
		// The kernel reports a wait for a CPU when it ends, so this may take back an earlier charge.
		elapsed -= cpu + delay
	} else if blocked == instrument.CausePreempted {
		blocked = cmp.Or(s.state.running, instrument.CauseCPU)
	}
	s.blocked += elapsed
	if blocked != "" {
		s.spent[blocked] += s.blocked
		s.blocked = 0
	}
	if waiting.Syscall != "" && len(s.waits) < maxSites {
		s.waits[waiting] += max(elapsed, 0) + 1
	}
}

// ended returns the last report, in which the loop's own timing of the phases outranks samples.
func (s *stall) ended(end ending) instrument.Event {
	phase := instrument.Phase(slices.Index(end.turn.Phases[:], slices.Max(end.turn.Phases[:])))
	if end.turn.Phases[phase] < (end.end-s.start)/time.Duration(instrument.PhaseSlots) {
		phase = instrument.NoPhase // the loop was late to wake
	}
	maps.DeleteFunc(s.sites, func(at site, _ time.Duration) bool { return at.phase != phase })
	s.flight = end.flight
	e := s.event(end.end)
	e.Phase = phase
	return e
}

// event describes the stall up to a time.
func (s *stall) event(end time.Duration) instrument.Event {
	e := instrument.Event{Type: instrument.Stall, Start: wall(s.start), DurationMS: instrument.Ms(end - s.start), StackNote: s.stackNote}
	spent, rest := map[instrument.Cause]time.Duration{}, end-s.start
	for cause, d := range s.spent {
		if d >= time.Microsecond {
			spent[cause], rest = d, rest-d
		}
	}
	// What was not watched decides the cause only if next to nothing was.
	e.Cause = instrument.CauseUnknown
	if rest < (end-s.start)*3/4 {
		e.Cause = instrument.MainCause(instrument.InMs(spent))
	}
	if rest > 0 {
		spent[instrument.CauseUnknown] = rest
	}
	e.Breakdown = instrument.InMs(spent)
	if wait := most(s.waits); wait.Cause == e.Cause {
		e.Syscall, e.Target = wait.Syscall, wait.Target
	}
	s.profile.Explain(&e)

	at := most(s.sites)
	e.Phase = at.phase
	if at.pc != 0 && !e.Overload && !e.ManyCallbacks {
		e.Handle, e.Callback, e.Context = at.kind.String(), Function(at.pc).Function, unbox(at.ctx)
	}
	for _, turn := range s.flight {
		e.Flight = append(e.Flight, iteration(turn))
	}
	return e
}

// most returns the key with the most time, or the zero value if there is none.
func most[K comparable](times map[K]time.Duration) (key K) {
	var longest time.Duration
	for k, d := range times {
		if d > longest {
			key, longest = k, d
		}
	}
	return key
}

func iteration(turn record.Turn) instrument.Iteration {
	phases := map[instrument.Phase]time.Duration{}
	for phase, d := range turn.Phases {
		if d > 0 {
			phases[instrument.Phase(phase)] = d
		}
	}
	return instrument.Iteration{Start: wall(turn.Start), WaitMS: instrument.Ms(turn.Wait), PhasesMS: instrument.InMs(phases)}
}

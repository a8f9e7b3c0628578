package meter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
)

const (
	// A stall is overload if it ran overloadCalls callbacks, and for most of it they were changing.
	overloadCalls = 20
	// maxStacks bounds the different stacks kept for one stall, and maxSites its callbacks.
	maxStacks = 32
	maxSites  = 256
)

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
	monitor *Monitor
	id      string
	start   time.Duration
	began   time.Time
	flight  []record.Turn

	// The stretch was sampled from first to seen.
	first, seen time.Duration
	thread      thread
	sites       map[site]time.Duration
	// calls counts the callbacks begun between samples, and held the time in which none was.
	calls, lastCalls uint64
	held             time.Duration

	spent map[instrument.Cause]time.Duration
	// blocked is time off the CPU that no stack has explained yet.
	blocked time.Duration
	state   state
	waits   map[wait]time.Duration

	nextStack time.Duration
	stacks    []instrument.Sample
	stackCut  bool
	stackNote string

	told   *instrument.Event
	toldAt time.Duration
}

func newStall(m *Monitor, start time.Duration) *stall {
	return &stall{
		monitor: m, id: instrument.NewID(), start: start, began: wall(start), nextStack: start + m.threshold*6/10,
		sites: map[site]time.Duration{}, spent: map[instrument.Cause]time.Duration{}, waits: map[wait]time.Duration{},
	}
}

// sample looks at the loop, and charges the time since the last look to what it finds.
// It discards all that it saw if the stretch has ended meanwhile.
func (s *stall) sample() {
	c := s.monitor.reader.Counters
	tid := int(c.TID)
	var stack capture
	captured := s.first != 0 && Now() >= s.nextStack // a stack can be slow to take
	if captured {
		stack = captureStack(s.monitor.id.Loop, len(s.stacks) == 0)
	}
	now, thread, waiting, calls := Now(), readThread(tid), readWait(tid), c.Calls
	here := site{c.CurrentPhase(), record.Kind(c.Kind), uintptr(c.PC), s.monitor.ctx.Load()}
	if s.flight == nil {
		s.flight = flight(c)
	}
	if c.Open != s.start {
		return
	}

	if captured {
		s.addStack(stack)
		s.nextStack = now + min(max(s.monitor.threshold/4, (now-s.start)/8), 5*time.Second)
	}
	if s.first == 0 {
		s.first, s.seen, s.thread, s.lastCalls = now, now, thread, calls
	}
	elapsed := now - s.seen
	if _, known := s.sites[here]; known || len(s.sites) < maxSites {
		s.sites[here] += elapsed + 1
	}
	if calls == s.lastCalls {
		s.held += elapsed
	}
	s.calls += calls - s.lastCalls
	s.charge(elapsed, thread, waiting)
	s.seen, s.thread, s.lastCalls = now, thread, calls
}

// charge divides elapsed between running, waiting for a CPU, and being blocked.
func (s *stall) charge(elapsed time.Duration, now thread, waiting wait) {
	blocked := cmp.Or(s.state.blocked, waiting.cause)
	if now.known && s.thread.known {
		cpu, delay := now.cpu-s.thread.cpu, now.delay-s.thread.delay
		s.spent[cmp.Or(s.state.running, instrument.CauseCPU)] += cpu
		s.spent[instrument.CausePreempted] += delay
		// The kernel reports a wait for a CPU when it ends, so this may take back an earlier charge.
		elapsed -= cpu + delay
	} else if blocked == instrument.CausePreempted {
		blocked = cmp.Or(s.state.running, instrument.CauseCPU)
	}
	if s.blocked += elapsed; blocked != "" {
		s.spent[blocked] += s.blocked
		s.blocked = 0
	}
	if waiting.syscall != "" && len(s.waits) < maxSites {
		s.waits[waiting] += max(elapsed, 0) + 1
	}
}

func (s *stall) addStack(c capture) {
	if c.frames == nil {
		s.stackNote = c.note
		return
	}
	s.state, s.stackCut = c.state, s.stackCut || c.cut
	i := slices.IndexFunc(s.stacks, func(seen instrument.Sample) bool { return slices.Equal(seen.Stack, c.frames) })
	if i >= 0 {
		s.stacks[i].Count++
	} else if len(s.stacks) < maxStacks {
		s.stacks = append(s.stacks, instrument.Sample{Stack: c.frames, Count: 1})
	}
}

func (s *stall) reported() bool { return s.told != nil }

// hasNews reports whether the stall is new, has another cause or callback than was last
// reported, or has lasted twice as long.
func (s *stall) hasNews() bool {
	e := s.event(instrument.Ongoing, s.seen)
	if t := s.told; t != nil && t.Cause == e.Cause && t.Callback == e.Callback && t.Overload == e.Overload &&
		(t.Stack == nil) == (e.Stack == nil) && s.seen-s.toldAt < max(s.toldAt-s.start, time.Second) {
		return false
	}
	s.told, s.toldAt = &e, s.seen
	return true
}

// ended returns the last report, in which the loop's own timing of the phases outranks samples.
func (s *stall) ended(end ending) instrument.Event {
	phase := instrument.Phase(slices.Index(end.turn.Phases[:], slices.Max(end.turn.Phases[:])))
	if end.turn.Phases[phase] < (end.end-s.start)/time.Duration(instrument.PhaseSlots) {
		phase = instrument.NoPhase // the loop was late to wake
	}
	maps.DeleteFunc(s.sites, func(at site, _ time.Duration) bool { return at.phase != phase })
	s.flight = end.flight
	e := s.event(instrument.Ended, end.end)
	e.Phase = phase
	return e
}

func (s *stall) event(state instrument.State, end time.Duration) instrument.Event {
	e := instrument.Event{
		Type: instrument.Stall, ID: s.id, State: state, Start: s.began, DurationMS: instrument.Ms(end - s.start),
		Overload: s.calls >= overloadCalls && s.held < (s.seen-s.first)/2,
	}
	at := most(s.sites)
	e.Phase = at.phase
	if at.pc != 0 && !e.Overload {
		e.Handle, e.Callback, e.Context = at.kind.String(), Function(at.pc).Function, unbox(at.ctx)
	}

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
	if w := most(s.waits); w.cause == e.Cause {
		e.Syscall, e.Target = w.syscall, w.target
	}

	e.Samples = slices.Clone(s.stacks)
	slices.SortStableFunc(e.Samples, func(a, b instrument.Sample) int { return b.Count - a.Count })
	if len(e.Samples) > 0 {
		e.Stack, e.StackCut = e.Samples[0].Stack, s.stackCut
	} else {
		e.StackNote = cmp.Or(s.stackNote, "the watchdog did not get to run during the stall")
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

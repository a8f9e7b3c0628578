package libuv

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/loopscope/loopscope/probes/uprobes"
)

// seats shares the gates of one kind among processes. There are few, because the kernel goes
// through everyone's uprobes on an instruction at each hit.
type seats struct {
	free chan *uprobes.Gate
	// turnstile lets one process at a time attach, in the order of asking.
	turnstile chan struct{}
	// wanted is sent on by a process that finds no gate free.
	wanted chan struct{}
	asking atomic.Int32
}

func newSeats() *seats {
	return &seats{turnstile: make(chan struct{}, 1), wanted: make(chan struct{})}
}

func (s *seats) add(gates []*uprobes.Gate) {
	s.free = make(chan *uprobes.Gate, len(gates))
	for _, gate := range gates {
		s.free <- gate
	}
}

// attach waits for a gate and attaches it. Where gates are scarce, a process asks for one only
// once it is active. It returns neither a gate nor an error if the process ends meanwhile.
func (s *seats) attach(p *process, target *uprobes.Target, active chan struct{}) (*uprobes.Gate, error) {
	if int(s.asking.Add(1)) > len(s.free) {
		s.asking.Add(-1)
		select {
		case <-active: // that was before now
		default:
		}
		select {
		case <-active:
		case <-p.alive.Done():
			return nil, nil
		}
		s.asking.Add(1)
	}
	defer s.asking.Add(-1)

	select {
	case s.turnstile <- struct{}{}:
		defer func() { <-s.turnstile }()
	case <-p.alive.Done():
		return nil, nil
	}
	if !p.sleep(p.watcher.attaching.debt()) {
		return nil, nil
	}
	gate := s.take(p)
	if gate == nil {
		return nil, nil
	}
	var err error
	if p.watcher.attaching.charge(func() { err = gate.Attach(target) }); err != nil {
		s.free <- gate
		return nil, err
	}
	return gate, nil
}

func (s *seats) take(p *process) *uprobes.Gate {
	for wanted := s.wanted; p.alive.Err() == nil; wanted = nil {
		if len(s.free) > 0 {
			wanted = nil
		}
		select {
		case gate := <-s.free:
			return gate
		case wanted <- struct{}{}:
		case <-p.alive.Done():
		}
	}
	return nil
}

// attachBudget bounds the CPU time that the agent spends attaching and detaching. Each takes longer
// the more processes have the file mapped, so it is measured.
type attachBudget struct{ microseconds *rate.Limiter }

const (
	attachShare   = 0.002
	attachSavings = 100 * time.Millisecond
	// windowOverhead is a rough price for the rest of a window's work: waking up, and adding up.
	windowOverhead = 200 * time.Microsecond
)

func newAttachBudget() *attachBudget {
	return &attachBudget{rate.NewLimiter(attachShare*1e6, int(attachSavings.Microseconds()))}
}

func (b *attachBudget) charge(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadTime()
	work()
	b.microseconds.ReserveN(time.Now(), int(min(threadTime()-before+windowOverhead, attachSavings).Microseconds()))
}

// debt returns how long it is until the budget is out of the red.
func (b *attachBudget) debt() time.Duration {
	return time.Duration(max(-b.microseconds.Tokens(), 0)/attachShare) * time.Microsecond
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // every kernel has this clock
	return time.Duration(t.Nano())
}

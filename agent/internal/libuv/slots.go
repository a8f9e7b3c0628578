package libuv

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/internal/budget"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// attachPatience is how long one process may keep the others from attaching. Its file or its
// memory may hang.
const attachPatience = time.Second

// probeSlots shares the probe windows of one kind among processes. There are few, because the
// kernel goes through everyone's uprobes on an instruction at each hit.
type probeSlots struct {
	free chan *uprobes.Window
	// turn is held by the one process that is attaching. The others wait in the order of asking.
	turn chan struct{}
	// wanted is sent on by a process that finds no slot free.
	wanted chan struct{}
	asking atomic.Int32
}

func newProbeSlots() *probeSlots {
	return &probeSlots{turn: make(chan struct{}, 1), wanted: make(chan struct{})}
}

func (s *probeSlots) add(windows []*uprobes.Window) {
	s.free = make(chan *uprobes.Window, len(windows))
	for _, window := range windows {
		s.free <- window
	}
}

// awaitTurn waits until the caller is the one to attach, and returns what passes the turn on.
// Where slots are scarce, a process asks for one only once active has a new value.
func (s *probeSlots) awaitTurn(alive context.Context, active chan struct{}) (endTurn func(), err error) {
	if int(s.asking.Load()) >= len(s.free) {
		select {
		case <-active: // that was before now
		default:
		}
		select {
		case <-active:
		case <-alive.Done():
			return nil, alive.Err()
		}
	}
	s.asking.Add(1)
	select {
	case s.turn <- struct{}{}:
		return sync.OnceFunc(func() {
			s.asking.Add(-1)
			<-s.turn
		}), nil
	case <-alive.Done():
		s.asking.Add(-1)
		return nil, alive.Err()
	}
}

// take waits for a free slot. If there is none, it asks one holder whose turn is over to give way.
func (s *probeSlots) take(alive context.Context) (*uprobes.Window, error) {
	for wanted := s.wanted; alive.Err() == nil; wanted = nil {
		if len(s.free) > 0 {
			wanted = nil
		}
		select {
		case window := <-s.free:
			return window, nil
		case wanted <- struct{}{}:
		case <-alive.Done():
		}
	}
	return nil, alive.Err()
}

// attachBudget bounds the CPU time that the agent spends attaching and detaching. Each takes longer
// the more processes have the file mapped, so it is measured.
type attachBudget struct{ budget.Budget }

const (
	// It may take one part in attachShare of a core, and save up attachSavings.
	attachShare   = 500
	attachSavings = 100 * time.Millisecond
	// windowOverhead is a rough price for the rest of a window's work: waking up, and adding up.
	windowOverhead = 200 * time.Microsecond
)

func (b *attachBudget) charge(work func()) {
	b.Spend(attachShare * min(budget.CPU(work)+windowOverhead, attachSavings))
}

// debt returns how long it is until the budget is out of the red.
func (b *attachBudget) debt() time.Duration { return max(b.Owed()-attachShare*attachSavings, 0) }

package loop_test

import (
	"sync"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

//go:noinline
func flat(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		sink++
	}
}

var sink int

//go:noinline
func descend(depth int, d time.Duration) {
	if depth > 0 {
		descend(depth-1, d)
		return
	}
	for end := time.Now().Add(d); time.Now().Before(end); {
		sink++
	}
}

// stallOf runs a callback, and returns the last report of its stall.
func stallOf(t *testing.T, callback func()) *instrument.Event {
	r := newRig(t, loop.Config{})
	notices := r.l.Subscribe(64)
	must(r.l.After(0, callback))
	r.run()
	return r.event(notices, instrument.Stall, instrument.Ended)
}

func TestRecursionOutweighsASteadyStack(t *testing.T) {
	e := stallOf(t, func() {
		flat(280 * ms)
		for depth := range 61 {
			descend(depth, 20*ms)
		}
	})
	if culprit := e.Culprit(); culprit == nil || culprit.Function != "loop_test.descend" {
		t.Error(e.Summary)
	}
}

func TestCauseIsPairedWithItsOwnStack(t *testing.T) {
	var contended sync.Mutex
	contended.Lock()
	time.AfterFunc(400*ms, contended.Unlock)
	var backOff func(depth int)
	backOff = func(depth int) {
		if depth > 0 {
			backOff(depth - 1)
		} else {
			doze()
		}
	}
	e := stallOf(t, func() {
		contended.Lock()
		defer contended.Unlock()
		for depth := range 30 {
			backOff(depth)
		}
	})
	if culprit := e.Culprit(); e.Cause != instrument.CauseSleep || culprit == nil || culprit.Function != "loop_test.doze" {
		t.Error(e.Summary)
	}
}

func TestManyShortCallbacksNameTheirFunction(t *testing.T) {
	r := newRig(t, loop.Config{})
	notices := r.l.Subscribe(64)
	for range 200 {
		must(r.l.After(0, func() { flat(2 * ms) }))
	}
	r.run()
	if e := r.event(notices, instrument.Stall, instrument.Ended); !e.ManyCallbacks || e.Culprit().Function != "loop_test.flat" {
		t.Error(e.Summary)
	}
}

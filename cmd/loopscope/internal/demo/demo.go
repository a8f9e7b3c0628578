// Package demo is an embedded loop with healthy traffic, and a switch for each way to go wrong.
package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

// ErrNoFault reports a name that is not a fault's.
var ErrNoFault = errors.New("no such fault")

// Demo is a running loop. Its methods are safe for concurrent use.
type Demo struct {
	loop   *loop.Loop
	cancel context.CancelFunc
	result func() error
	// helpers are the goroutines that faults wait for.
	helpers sync.WaitGroup

	mu       sync.Mutex
	switches []*faultSwitch
}

type faultSwitch struct {
	api.Fault
	// timer strikes at an interval; without one, hook strikes in every iteration.
	timer *loop.Timer
	hook  *loop.Hook
	every time.Duration
}

// Start starts the loop on a goroutine of its own, with every fault off. A threshold of zero means
// the default, which the faults are sized for.
func Start(threshold time.Duration) (*Demo, error) {
	l, err := loop.New(loop.Config{Name: "demo", Threshold: threshold})
	if err != nil {
		return nil, err
	}
	if err := startTraffic(l); err != nil {
		return nil, errors.Join(fmt.Errorf("start the demo's traffic: %w", err), l.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	d := &Demo{loop: l, cancel: cancel, result: sync.OnceValue(func() error { return <-ended })}
	for _, f := range faults {
		s, strike := &faultSwitch{Fault: f.Fault, every: f.every}, func() { f.strike(d) }
		if f.every > 0 {
			s.timer = l.NewTimer(strike)
		} else {
			s.hook = l.NewIdle(strike)
		}
		d.switches = append(d.switches, s)
	}
	go func() {
		err := l.Run(ctx)
		if errors.Is(err, context.Canceled) {
			err = nil
		}
		ended <- errors.Join(err, l.Close())
	}()
	return d, nil
}

// Source returns the demo's loop.
func (d *Demo) Source() instrument.TraceSource { return d.loop }

// List returns the switches, in the order in which to show them.
func (d *Demo) List() []api.Fault {
	d.mu.Lock()
	defer d.mu.Unlock()
	list := make([]api.Fault, len(d.switches))
	for i, s := range d.switches {
		list[i] = s.Fault
	}
	return list
}

// Set turns a fault on or off. It does not wait for the loop, which may be stalled.
func (d *Demo) Set(name string, on bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.switches {
		if s.Name != name {
			continue
		}
		if s.On == on {
			return nil
		}
		s.On = on
		return d.loop.Post(func() { s.turn(on) })
	}
	return fmt.Errorf("%w: %q", ErrNoFault, name)
}

// turn runs on the loop. Starting fails only if that is closing, when no fault is wanted.
func (s *faultSwitch) turn(on bool) {
	switch {
	case s.timer != nil && on:
		_ = s.timer.Start(0, s.every)
	case s.timer != nil:
		s.timer.Stop()
	case on:
		_ = s.hook.Start()
	default:
		s.hook.Stop()
	}
}

// Close stops the loop and waits for it.
func (d *Demo) Close() error {
	d.cancel()
	defer d.helpers.Wait()
	return d.result()
}

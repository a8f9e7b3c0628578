// Package demo is an embedded loop with healthy traffic, and a switch for each way to go wrong.
package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"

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
	// running counts the loop's goroutine, which leaves err, and those that faults wait for.
	running sync.WaitGroup
	err     error

	mu       sync.Mutex
	switches []*faultSwitch
}

type faultSwitch struct {
	api.Fault
	// start and stop run on the loop. Starting fails only if that is closing, when no fault is wanted.
	start, stop func()
}

// Start starts the loop on a goroutine of its own, with every fault off.
func Start() (*Demo, error) {
	l, err := loop.New(loop.Config{Name: "demo"})
	if err != nil {
		return nil, err
	}
	if err := startTraffic(l); err != nil {
		return nil, errors.Join(fmt.Errorf("start the demo's traffic: %w", err), l.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	d := &Demo{loop: l, cancel: cancel}
	for _, f := range faults {
		strike := func() { f.strike(d) }
		if f.every > 0 {
			timer := l.NewTimer(strike)
			d.switches = append(d.switches, &faultSwitch{f.Fault, func() { _ = timer.Start(0, f.every) }, timer.Stop})
		} else {
			hook := l.NewIdle(strike)
			d.switches = append(d.switches, &faultSwitch{f.Fault, func() { _ = hook.Start() }, hook.Stop})
		}
	}
	d.running.Go(func() {
		err := l.Run(ctx)
		if errors.Is(err, context.Canceled) {
			err = nil
		}
		d.err = errors.Join(err, l.Close())
	})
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
		if on {
			return d.loop.Post(s.start)
		}
		return d.loop.Post(s.stop)
	}
	return fmt.Errorf("%w: %q", ErrNoFault, name)
}

// Close stops the loop and waits for it.
func (d *Demo) Close() error {
	d.cancel()
	d.running.Wait()
	return d.err
}

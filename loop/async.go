package loop

import (
	"fmt"
	"sync/atomic"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/ring"
)

// Async lets any goroutine have a function called on the loop. It is active until it is closed,
// so it also serves to keep alive a loop that waits only for [Loop.Post].
type Async struct{ async }

// async is a handle that other goroutines set off.
type async struct {
	resource
	fn func()
	// pc is the user's callback, which fn may wrap.
	pc   uintptr
	sent atomic.Bool
	link ring.Link[async]
}

// NewAsync returns a handle that calls fn in the poll phase after Send.
func (l *Loop) NewAsync(fn func()) (*Async, error) {
	if err := l.accepts("new async", fn != nil); err != nil {
		return nil, err
	}
	a := new(Async)
	a.start(l, record.Async, a, &l.asyncs, meter.PC(fn), fn)
	return a, nil
}

// accepts returns an error for the operation op if the loop is closed or was given no callback.
func (l *Loop) accepts(op string, hasCallback bool) error {
	switch {
	case l.closed:
		return fmt.Errorf("%s: %w", op, ErrClosed)
	case !hasCallback:
		return fmt.Errorf("%s: %w", op, errNoCallback)
	}
	return nil
}

func (a *async) start(l *Loop, kind record.Kind, self Handle, list *pass[async], pc uintptr, fn func()) {
	a.open(l, kind, self)
	a.fn, a.pc, a.link.Owner = fn, pc, a
	list.list.PushBack(&a.link)
	a.setActive(true)
}

// Send has the callback called at least once more. Sends that come before that call share it.
// Send is safe from any goroutine, and does nothing after Close.
func (a *Async) Send() { a.send() }

func (a *async) send() {
	if !a.sent.Load() && !a.sent.Swap(true) {
		a.loop.wake()
	}
}

// Close releases the handle. A send that has not been delivered is dropped.
func (a *async) Close() {
	a.sent.Store(true)
	a.link.Remove()
	a.beginClose()
}

func (a *Async) String() string { return a.describe("calling " + meter.Function(a.pc).String()) }

func (l *Loop) runAsyncs(asyncs *pass[async]) {
	asyncs.begin()
	for a := asyncs.unvisited.Front(); a != nil; a = asyncs.unvisited.Front() {
		asyncs.list.PushBack(&a.link)
		if a.sent.Load() {
			a.sent.Store(false)
			l.meter.Moved(1)
			a.call(a.pc)
			a.fn()
		}
	}
}

package loop

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/ring"
)

// Handle is something long-lived that a loop calls back for: a timer, a stream, a child process.
type Handle interface {
	// Kind names the kind of handle, such as "timer" or "tcp".
	Kind() string
	// String describes the handle for a person who asks why the loop does not exit.
	String() string
	// Active reports whether the handle waits for something.
	Active() bool
	// Referenced reports whether the handle keeps its loop alive while it is active.
	Referenced() bool
	Ref()
	Unref()
	// Close stops the handle for good and releases what it owns. A second call does nothing.
	Close()
	// Closed reports whether Close has been called.
	Closed() bool
	OnClose(func())
	SetContext(context.Context)
}

// handle is the part that all handles share.
type handle struct {
	loop    *Loop
	ctx     *context.Context
	onClose func()
	kind    record.Kind

	active, unreferenced, closed bool
}

// Kind names the kind of handle, such as "timer" or "tcp".
func (h *handle) Kind() string { return h.kind.String() }

// Loop returns the loop that the handle belongs to.
func (h *handle) Loop() *Loop { return h.loop }

// Active reports whether the handle waits for something.
func (h *handle) Active() bool { return h.active }

// Referenced reports whether the handle keeps its loop alive while it is active, as it does at first.
func (h *handle) Referenced() bool { return !h.unreferenced }

// Ref undoes Unref, however often that was called.
func (h *handle) Ref() { h.set(h.active, false) }

// Unref lets the loop exit while the handle is active. Its requests still keep the loop alive.
func (h *handle) Unref() { h.set(h.active, true) }

// Closed reports whether Close has been called.
func (h *handle) Closed() bool { return h.closed }

// OnClose sets the function that is called in the closing phase after Close, when the callbacks
// of the handle's requests have run.
func (h *handle) OnClose(fn func()) { h.onClose = fn }

// SetContext sets the context that the handle's callbacks carry; see [Loop.Context].
// Its end does not close the handle.
func (h *handle) SetContext(ctx context.Context) { h.ctx = carried(ctx) }

func (h *handle) setActive(active bool) {
	if active == h.active {
		return
	}
	if active {
		h.loop.meter.Count(h.kind, 1)
	} else {
		h.loop.meter.Count(h.kind, -1)
	}
	h.set(active, h.unreferenced)
}

func (h *handle) set(active, unreferenced bool) {
	if h.active && !h.unreferenced {
		h.loop.referenced--
	}
	h.active, h.unreferenced = active, unreferenced
	if active && !unreferenced {
		h.loop.referenced++
	}
}

// usable returns an error for the operation op if the handle or its loop is closed.
func (h *handle) usable(op string) error {
	if h.closed || h.loop.closed {
		return h.fail(op, ErrClosed)
	}
	return nil
}

func (h *handle) fail(op string, err error) error { return fmt.Errorf("%s %s: %w", op, h.kind, err) }

// call notes that the handle's callback at pc is about to run.
func (h *handle) call(pc uintptr) { h.loop.meter.Call(h.kind, pc, h.ctx) }

// beginClose marks the handle as closed, and reports whether it was open.
func (h *handle) beginClose() bool {
	if h.closed {
		return false
	}
	h.setActive(false)
	h.closed = true
	if !h.loop.inbox.released {
		h.loop.closing = append(h.loop.closing, h)
	}
	return true
}

func (h *handle) describe(detail string) string {
	state := "inactive"
	switch {
	case h.closed:
		state = "closed"
	case h.active && h.unreferenced:
		state = "active, unreferenced"
	case h.active:
		state = "active"
	}
	return fmt.Sprintf("%s %s (%s)", h.kind, detail, state)
}

// calling describes a callback.
func calling[F any](fn F) string { return "calling " + meter.Function(meter.PC(fn)).String() }

func (l *Loop) isClosing() bool { return len(l.closing)+len(l.closingNow) > 0 }

// runClosing runs the close callbacks, last closed first.
func (l *Loop) runClosing() {
	if !l.isClosing() {
		return
	}
	l.meter.Begin(instrument.Closing)
	if len(l.closingNow) == 0 {
		l.closing, l.closingNow = l.closingNow, l.closing
	}
	// The requests that closing cancelled are pending, and come first.
	l.callPending(l.pending.len())
	for last := len(l.closingNow) - 1; last >= 0; last-- {
		h := l.closingNow[last]
		l.closingNow[last], l.closingNow = nil, l.closingNow[:last]
		if h.onClose != nil {
			h.call(meter.PC(h.onClose))
			h.onClose()
		}
	}
	l.meter.End()
}

// resource is a handle that owns something, and is therefore listed from its making to its Close.
type resource struct {
	handle
	self  Handle
	owner ring.Link[resource]
}

func (r *resource) open(l *Loop, kind record.Kind, self Handle) {
	r.loop, r.kind, r.self, r.owner.Owner = l, kind, self, r
	l.owners.PushBack(&r.owner)
}

func (r *resource) beginClose() bool {
	r.owner.Remove()
	return r.handle.beginClose()
}

// Handles yields the loop's open handles, except for timers and hooks that are stopped: those
// need no Close, and the loop forgets them. The handles that keep the loop alive are the ones
// both active and referenced. The caller may close handles as it goes.
func (l *Loop) Handles() iter.Seq[Handle] {
	var handles []Handle
	for r := range l.owners.All {
		handles = append(handles, r.self)
	}
	for _, hooks := range []*pass[Hook]{&l.idle, &l.prepare, &l.check} {
		for h := range hooks.all {
			handles = append(handles, h)
		}
	}
	for _, t := range l.due.all() {
		if t.slot == slotDue {
			handles = append(handles, t)
		}
	}
	for _, entry := range l.timers.entries {
		handles = append(handles, entry.timer)
	}
	return slices.Values(handles)
}

// request counts a request that keeps the loop alive, with n = 1, or its end, with n = -1.
func (l *Loop) request(kind record.Kind, n int) {
	l.requests += n
	l.meter.Count(kind, n)
}

package instrument

import (
	"sync"
	"sync/atomic"
	"time"
)

// Source is a set of loops: the agent's, or a program's embedded ones. Its methods are safe
// for concurrent use and never hold up a loop.
type Source interface {
	// Loops returns a snapshot of every loop, recently exited ones too.
	Loops() []*Snapshot
	// Subscribe starts a subscription that holds up to buffer notices.
	Subscribe(buffer int) *Subscription
	// Drops counts what the source could not keep, by what it was.
	Drops() map[string]uint64
}

// Notice is news from a source. One of its fields is set; what it points to must not be changed.
type Notice struct {
	Event *Event
	// Ended is the last snapshot of a loop that has ended, or whose watching has.
	Ended *Snapshot
}

// Subscription delivers a source's notices in order. While C is full, they are dropped and counted.
type Subscription struct {
	// C is closed by Close, and when the source closes.
	C <-chan Notice

	send    chan Notice
	feed    *Feed
	dropped atomic.Uint64
}

// Dropped returns how many notices did not fit.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Close ends the subscription. Notices already in C can still be read.
func (s *Subscription) Close() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.remove(s)
}

// Feed is the sending side of a [Source]. It never blocks. The zero value is ready, and
// safe for concurrent use.
type Feed struct {
	mu          sync.Mutex
	subscribers map[*Subscription]struct{}
	dropped     uint64
	closed      bool
}

// Subscribe starts a subscription that holds up to buffer notices.
func (f *Feed) Subscribe(buffer int) *Subscription {
	send := make(chan Notice, buffer)
	s := &Subscription{C: send, send: send, feed: f}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		close(send)
		return s
	}
	if f.subscribers == nil {
		f.subscribers = map[*Subscription]struct{}{}
	}
	f.subscribers[s] = struct{}{}
	return s
}

// Publish seals a copy of e, sends it, and returns it.
func (f *Feed) Publish(e Event) *Event {
	e.Seal(time.Now())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send(Notice{Event: &e})
	return &e
}

// End sends a loop's last snapshot.
func (f *Feed) End(last *Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send(Notice{Ended: last})
}

// Dropped returns how many notices have not fitted their subscriptions.
func (f *Feed) Dropped() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dropped
}

// Close ends all subscriptions.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		f.remove(s)
	}
	f.closed = true
}

func (f *Feed) send(n Notice) {
	for s := range f.subscribers {
		select {
		case s.send <- n:
		default:
			s.dropped.Add(1)
			f.dropped++
		}
	}
}

func (f *Feed) remove(s *Subscription) {
	if _, ok := f.subscribers[s]; ok {
		delete(f.subscribers, s)
		close(s.send)
	}
}

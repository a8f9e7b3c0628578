// Package poller waits for descriptors to be ready, with epoll or poll(2). Readiness is
// level-triggered, unless [Arrivals] is asked for.
package poller

import "golang.org/x/sys/unix"

// Events is a set of conditions. Linux gives them the same values in epoll and poll(2).
type Events uint32

// The conditions. Failed and HungUp are reported whether or not they were asked for.
const (
	Readable Events = unix.POLLIN
	Writable Events = unix.POLLOUT
	Urgent   Events = unix.POLLPRI
	Failed   Events = unix.POLLERR | unix.POLLNVAL
	HungUp   Events = unix.POLLHUP
)

// Arrivals is Readable for a TCP socket whose reader empties it each time. The poller may then
// report only new arrivals, which spares the kernel a second look at each socket. If more than
// Readable is reported, a short read does not show that the socket is empty.
const Arrivals = Readable | edge

// Event says that a descriptor is ready.
type Event struct {
	FD     int32
	Events Events
}

// Poller is a set of watched descriptors. Only Wake may be called from another goroutine, and
// not once Close has begun.
type Poller interface {
	// Change replaces the conditions that fd is watched for. None means that it is not watched.
	Change(fd int, from, to Events) error
	// Wait returns the ready descriptors, valid until the next call. It waits up to ms
	// milliseconds for one, or without limit if ms is negative. Wake ends the wait with no event,
	// and a signal with EINTR.
	Wait(ms int) ([]Event, error)
	// Park is Wait, but where it can, it waits in Go's own poller and so frees its thread at once.
	// That costs more. A signal does not end it.
	Park(ms int) ([]Event, error)
	// Wake ends the wait under way, or else the next.
	Wake()
	Close() error
}

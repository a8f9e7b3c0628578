package poller

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/loop/internal/sys"
)

type poll struct {
	// fds starts with the reading end of the socket pair that Wake writes to.
	fds    []unix.PollFd
	slots  map[int]int // index in fds, by descriptor
	waker  int
	events []Event
}

// NewPoll returns a poller built on poll(2), whose waits take time in proportion to the
// descriptors watched.
func NewPoll() (Poller, error) {
	pair, err := sys.SocketPair()
	if err != nil {
		return nil, err
	}
	p := &poll{fds: []unix.PollFd{{Fd: int32(pair[0]), Events: unix.POLLIN}}, slots: map[int]int{}, waker: pair[1]}
	if err := errors.Join(unix.SetNonblock(pair[0], true), unix.SetNonblock(pair[1], true)); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *poll) Change(fd int, from, to Events) error {
	if to == Arrivals {
		to = Readable
	}
	switch {
	case from == 0:
		p.slots[fd] = len(p.fds)
		p.fds = append(p.fds, unix.PollFd{Fd: int32(fd), Events: int16(to)})
	case to == 0:
		slot, last := p.slots[fd], p.fds[len(p.fds)-1]
		p.fds[slot], p.slots[int(last.Fd)] = last, slot
		p.fds = p.fds[:len(p.fds)-1]
		delete(p.slots, fd)
	default:
		p.fds[p.slots[fd]].Events = int16(to)
	}
	return nil
}

func (p *poll) Wait(ms int) ([]Event, error) {
	if n, err := unix.Poll(p.fds, ms); n <= 0 {
		return nil, err
	}
	if p.fds[0].Revents != 0 {
		var wakes [64]byte
		_, _ = unix.Read(int(p.fds[0].Fd), wakes[:]) // what is left ends the next wait
	}
	p.events = p.events[:0]
	for _, fd := range p.fds[1:] {
		if fd.Revents != 0 {
			p.events = append(p.events, Event{fd.Fd, Events(fd.Revents)})
		}
	}
	return p.events, nil
}

func (p *poll) Park(ms int) ([]Event, error) { return p.Wait(ms) }

func (p *poll) Wake() {
	_, _ = unix.Write(p.waker, []byte{0}) // if it is full, the poller is awake
}

func (p *poll) Close() error { return errors.Join(unix.Close(p.waker), unix.Close(int(p.fds[0].Fd))) }

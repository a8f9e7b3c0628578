package loop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/poller"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

// UDP is a datagram socket. It is active while it reads.
type UDP struct {
	descriptor
	onRead func([]byte, netip.AddrPort, error)
	out    queue[datagram]
	// weight is the memory that out takes.
	weight int
	burst  burst
	ipv6   bool
}

type datagram struct {
	data []byte
	to   netip.AddrPort
	done func(error)
	ctx  *context.Context
}

func (d *datagram) weight() int { return len(d.data) + int(unsafe.Sizeof(*d)) }

// ListenUDP returns a socket that is bound to addr.
func (l *Loop) ListenUDP(addr netip.AddrPort, options ListenOptions) (*UDP, error) {
	if !addr.IsValid() {
		return nil, errors.New("listen: no IP address")
	}
	config, network := options.config("udp", addr)
	conn, err := config.ListenPacket(context.Background(), network, addr.String())
	if err != nil {
		return nil, err
	}
	u, err := l.AdoptUDP(conn.(*net.UDPConn))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return u, nil
}

// AdoptUDP takes over a socket from package net, and closes conn. For a connected socket adopt one
// from [net.DialUDP], and for multicast one from [net.ListenMulticastUDP].
func (l *Loop) AdoptUDP(conn *net.UDPConn) (*UDP, error) {
	if err := l.accepts("adopt", true); err != nil {
		return nil, err
	}
	fd, err := takeSocket(conn, unix.SOCK_DGRAM)
	if err != nil {
		return nil, fmt.Errorf("adopt %T: %w", conn, err)
	}
	u := new(UDP)
	u.open(l, record.UDP, u, fd)
	local, _ := unix.Getsockname(fd) // every IP socket has one
	_, u.ipv6 = local.(*unix.SockaddrInet6)
	return u, nil
}

// Read has fn called with each datagram, which may be empty, until StopRead. The data is the loop's,
// and valid only until fn returns. Reading goes on after an error, such as a peer's refusal.
func (u *UDP) Read(fn func(data []byte, from netip.AddrPort, err error)) error {
	if err := u.usable("read"); err != nil {
		return err
	}
	if fn == nil {
		return u.fail("read", errNoCallback)
	}
	if err := u.loop.watch(&u.w, u.w.interest|poller.Readable); err != nil {
		return u.fail("read", err)
	}
	u.onRead = fn
	u.setActive(true)
	return nil
}

// StopRead stops reading.
func (u *UDP) StopRead() {
	u.onRead = nil
	u.setActive(false)
	u.ignore(poller.Readable)
}

// ignore watches for less, which needs nothing from the kernel that it could refuse.
func (u *UDP) ignore(events poller.Events) { _ = u.loop.watch(&u.w, u.w.interest&^events) }

// Send sends a datagram, or queues a copy of it up to [DefaultWriteLimit], and then calls done, which
// may be nil. On a connected socket, to is the zero value.
func (u *UDP) Send(p []byte, to netip.AddrPort, done func(error)) error {
	if err := u.usable("send"); err != nil {
		return err
	}
	if u.out.empty() {
		switch err := u.send(p, to); {
		case err == nil:
			u.loop.complete(record.Send, u.ctx, done, nil)
			return nil
		case !sys.Again(err):
			return err
		}
	}
	if u.weight+len(p) > DefaultWriteLimit {
		return u.fail("send", ErrQueueFull)
	}
	if err := u.loop.watch(&u.w, u.w.interest|poller.Writable); err != nil {
		return u.fail("send", err)
	}
	d := datagram{bytes.Clone(p), to, done, u.ctx}
	u.out.push(d)
	u.weight += d.weight()
	u.loop.request(record.Send, 1)
	return nil
}

func (u *UDP) send(p []byte, to netip.AddrPort) error {
	err := sys.SendTo(u.w.fd, p, to, u.ipv6)
	if err == nil {
		u.loop.meter.Moved(1)
	} else if !sys.Again(err) {
		err = u.fail("send", err)
	}
	return err
}

// finishSend ends the oldest queued request.
func (u *UDP) finishSend(err error) {
	d := u.out.pop()
	u.weight -= d.weight()
	u.loop.request(record.Send, -1)
	u.loop.complete(record.Send, d.ctx, d.done, err)
}

func (u *UDP) ready(events poller.Events) {
	if events&^poller.Writable != 0 {
		u.read()
	}
	for sends := 0; sends < perEventCap && !u.out.empty(); sends++ {
		next := &u.out.all()[0]
		err := u.send(next.data, next.to)
		if sys.Again(err) {
			return
		}
		u.finishSend(err)
	}
	if u.out.empty() {
		u.ignore(poller.Writable)
	}
}

func (u *UDP) read() {
	l := u.loop
	buffer := l.io.readBuffer()
	for reads := u.burst.allowance(l.io.batch); reads > 0 && u.onRead != nil; reads-- {
		n, from, err := sys.RecvFrom(u.w.fd, buffer)
		if sys.Again(err) {
			return
		} else if err != nil {
			err = u.fail("read", err)
		}
		l.meter.Moved(1)
		u.call(meter.PC(u.onRead))
		u.onRead(buffer[:n:n], from, err)
	}
}

// Close closes the socket. Its queued sends get [ErrCanceled].
func (u *UDP) Close() {
	if !u.beginClose() {
		return
	}
	u.onRead = nil
	for !u.out.empty() {
		u.finishSend(ErrCanceled)
	}
	u.release()
}

func (u *UDP) String() string { return u.describe(u.where()) }

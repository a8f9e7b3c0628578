//go:build !linux || !(amd64 || arm64 || riscv64 || loong64)

package sys

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// create makes a descriptor that does not block, without letting a child inherit it.
func create(open func() (int, error)) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := open()
	if err != nil {
		return -1, err
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// Socket returns a stream socket that does not block.
func Socket(family int) (int, error) {
	return create(func() (int, error) { return unix.Socket(family, unix.SOCK_STREAM, 0) })
}

// Accept returns the next connection, which does not block, from a listener that does not.
func Accept(fd int) (int, error) {
	return create(func() (int, error) {
		conn, _, err := unix.Accept(fd)
		return conn, err
	})
}

// Recv reads from a socket.
func Recv(fd int, p []byte) (int, error) { return Read(fd, p) }

// Send writes to a socket.
func Send(fd int, p []byte) (int, error) { return Write(fd, p) }

// Writev writes the start of a list of slices, of which the first is not empty.
func Writev(fd int, slices [][]byte) (int, error) { return Write(fd, slices[0]) }

// Sendv is [Writev] for a socket.
func Sendv(fd int, slices [][]byte) (int, error) { return Writev(fd, slices) }

// RecvFrom reads a datagram.
func RecvFrom(fd int, p []byte) (int, netip.AddrPort, error) {
	n, from, err := unix.Recvfrom(fd, p, 0)
	return max(n, 0), AddrPort(from), err
}

// SendTo sends a datagram, to the socket's peer if the address is the zero value.
func SendTo(fd int, p []byte, to netip.AddrPort, ipv6 bool) error { return sendTo(fd, p, to, ipv6) }

//go:build amd64 || arm64 || riscv64 || loong64

package sys

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls cannot block, so they are made without telling Go's scheduler. Sockets are read and
// written with recvfrom and sendto, which skip the file layer that read and write go through.

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN:
		return 0, unix.EAGAIN // a constant needs no allocation
	}
	return 0, errno
}

// Socket returns a stream socket that does not block.
func Socket(family int) (int, error) {
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// Accept returns the next connection, which does not block, from a listener that does not.
func Accept(fd int) (int, error) {
	return result(unix.Syscall6(unix.SYS_ACCEPT4, uintptr(fd), 0, 0, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
}

// Recv reads from a socket.
func Recv(fd int, p []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0))
}

// Send writes to a socket.
func Send(fd int, p []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0))
}

// Writev writes the start of a list of slices, of which the first is not empty.
func Writev(fd int, slices [][]byte) (int, error) {
	n, err := unix.Writev(fd, slices)
	return max(n, 0), err
}

// Sendv is [Writev] for a socket. It does not block even if another holder has put the socket in blocking mode.
func Sendv(fd int, slices [][]byte) (int, error) {
	return unix.SendmsgBuffers(fd, slices, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// RecvFrom reads a datagram.
func RecvFrom(fd int, p []byte) (n int, from netip.AddrPort, err error) {
	var sa unix.RawSockaddrInet6
	size := uint32(unsafe.Sizeof(sa))
	n, err = result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size))))
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&sa.Port))[:])
	switch sa.Family {
	case unix.AF_INET:
		from = netip.AddrPortFrom(netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&sa)).Addr), port)
	case unix.AF_INET6:
		from = addrPort6(sa.Addr, sa.Scope_id, port)
	}
	return n, from, err
}

// SendTo sends a datagram, to the socket's peer if the address is the zero value.
func SendTo(fd int, p []byte, to netip.AddrPort, ipv6 bool) error {
	var sa unix.RawSockaddrInet6
	size := unsafe.Sizeof(sa)
	switch ip := to.Addr(); {
	case ipv6 && ip.IsValid() && ip.Zone() == "":
		sa.Family, sa.Addr = unix.AF_INET6, ip.As16()
	case !ipv6 && ip.Is4():
		sa4 := (*unix.RawSockaddrInet4)(unsafe.Pointer(&sa))
		sa4.Family, sa4.Addr, size = unix.AF_INET, ip.As4(), unsafe.Sizeof(*sa4)
	default:
		return sendTo(fd, p, to, ipv6)
	}
	binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&sa.Port))[:], to.Port())
	_, err := result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&sa)), size))
	return err
}

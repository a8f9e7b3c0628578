// Package sys makes the system calls that differ between Unix systems, or that the loop makes too
// often to afford their wrappers. Every descriptor that it returns is closed on exec.
package sys

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketPair returns two connected stream sockets in blocking mode.
func SocketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return pair, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(pair[0])
	unix.CloseOnExec(pair[1])
	return pair, nil
}

// Dup returns a descriptor of the caller's own for a file or socket.
func Dup(conn syscall.Conn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	failure := raw.Control(func(theirs uintptr) { fd, err = unix.FcntlInt(theirs, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(failure, os.NewSyscallError("dup", err))
}

// Again reports whether err says only that the call is to be made again when the descriptor is ready.
func Again(err error) bool { return err == unix.EAGAIN || err == unix.EINTR }

// Sockaddr converts an address, for a socket that is IPv6 or not.
func Sockaddr(addr netip.AddrPort, ipv6 bool) (unix.Sockaddr, error) {
	ip, port := addr.Addr(), int(addr.Port())
	switch {
	case !ip.IsValid():
		return nil, errors.New("no IP address")
	case ipv6:
		zone, err := zoneIndex(ip.Zone())
		return &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: zone}, err
	case !ip.Unmap().Is4():
		return nil, unix.EAFNOSUPPORT
	}
	return &unix.SockaddrInet4{Addr: ip.As4(), Port: port}, nil
}

func zoneIndex(zone string) (uint32, error) {
	if zone == "" {
		return 0, nil
	}
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return uint32(index), nil
	}
	link, err := net.InterfaceByName(zone)
	if err != nil {
		return 0, err
	}
	return uint32(link.Index), nil
}

// AddrPort converts an IP socket's address, and returns the zero value for any other.
func AddrPort(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return addrPort6(sa.Addr, sa.ZoneId, uint16(sa.Port))
	}
	return netip.AddrPort{}
}

func addrPort6(addr [16]byte, zone uint32, port uint16) netip.AddrPort {
	ip := netip.AddrFrom16(addr).Unmap()
	if zone != 0 {
		ip = ip.WithZone(strconv.FormatUint(uint64(zone), 10))
	}
	return netip.AddrPortFrom(ip, port)
}

// sendTo sends a datagram, to the socket's peer if the address is the zero value.
func sendTo(fd int, p []byte, to netip.AddrPort, ipv6 bool) error {
	if !to.IsValid() {
		_, err := Send(fd, p)
		return err
	}
	sa, err := Sockaddr(to, ipv6)
	if err != nil {
		return err
	}
	return unix.Sendto(fd, p, 0, sa)
}

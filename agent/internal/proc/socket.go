package proc

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"
)

// Reading a table of sockets takes milliseconds, so an answer is used for a while.
const peerLife = 5 * time.Second

type knownPeer struct {
	name string
	read time.Time
}

var peers, _ = lru.New[uint64, knownPeer](256)

// socketPeer returns who a socket talks to. It reads the kernel's tables, since borrowing the
// descriptor with pidfd_getfd would move the socket into the agent's network class.
func socketPeer(proc, link string, inode uint64) string {
	if known, ok := peers.Get(inode); ok && time.Since(known.read) < peerLife {
		return known.name
	}
	var buffer [32]byte
	n, _ := unix.Getxattr(link, "system.sockprotoname", buffer[:])
	var name string
	switch protocol := strings.TrimPrefix(strings.TrimRight(string(buffer[:max(n, 0)]), "\x00"), "MP"); protocol {
	case "TCP", "TCPv6", "UDP", "UDPv6":
		name = internetPeer(proc+"/net/"+strings.ToLower(strings.Replace(protocol, "v", "", 1)), inode)
	case "UNIX", "UNIX-STREAM":
		if _, peer := unixSocket(uint32(inode)); peer != 0 {
			name, _ = unixSocket(peer)
		}
	}
	peers.Add(inode, knownPeer{name, time.Now()})
	return name
}

// internetPeer gives a socket's own address if it has no peer.
func internetPeer(table string, inode uint64) string {
	file, err := os.Open(table)
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // only read
	const maxSockets, localColumn, remoteColumn, inodeColumn = 200_000, 1, 2, 9
	wanted := strconv.AppendUint(nil, inode, 10)
	lines := bufio.NewScanner(file)
	for n := 0; n < maxSockets && lines.Scan(); n++ {
		if !bytes.Contains(lines.Bytes(), wanted) {
			continue
		}
		if fields := strings.Fields(lines.Text()); len(fields) > inodeColumn && fields[inodeColumn] == string(wanted) {
			if remote := parseAddress(fields[remoteColumn]); remote.Port() != 0 {
				return remote.String()
			}
			return "socket at " + parseAddress(fields[localColumn]).String()
		}
	}
	return ""
}

// parseAddress reads the kernel's form: 32-bit little-endian words in hexadecimal, and a port.
func parseAddress(text string) netip.AddrPort {
	words, digits, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(words)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(digits, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

// unixSocket asks sock_diag for the name and the peer's inode of a Unix socket. It finds only
// sockets of the agent's own network namespace.
func unixSocket(inode uint32) (name string, peer uint32) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return "", 0
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	const nameAttribute, peerAttribute, showName, showPeer, replyHeader = 0, 2, 1, 4, 16
	type request struct {
		unix.NlMsghdr
		Family, States, Inode, Show uint32
		Cookie                      uint64
	}
	header := unix.NlMsghdr{Len: uint32(binary.Size(request{})), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	message, _ := binary.Append(nil, binary.LittleEndian, request{header, unix.AF_UNIX, 1<<32 - 1, inode, showName | showPeer, 1<<64 - 1})
	if _, err := unix.Write(fd, message); err != nil {
		return "", 0
	}
	reply := make([]byte, 1024)
	n, _ := unix.Read(fd, reply)
	messages, _ := syscall.ParseNetlinkMessage(reply[:max(n, 0)])
	if len(messages) == 0 || messages[0].Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return "", 0
	}
	for rest := messages[0].Data[replyHeader:]; len(rest) >= 4; {
		size := max(int(binary.LittleEndian.Uint16(rest)), 4)
		switch value := rest[4:size]; binary.LittleEndian.Uint16(rest[2:]) {
		case nameAttribute:
			name = strings.ReplaceAll(strings.TrimRight(string(value), "\x00"), "\x00", "@")
		case peerAttribute:
			peer = binary.LittleEndian.Uint32(value)
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return name, peer
}

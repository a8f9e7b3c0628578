package proc

import (
	"net"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// onHeap keeps what a syscall's argument points to from moving.
var onHeap []any

func address[T any](value T) uint64 {
	onHeap = append(onHeap, &value)
	return uint64(uintptr(unsafe.Pointer(&value)))
}

func TestTarget(t *testing.T) {
	descriptor := func(c any) (fd uint64) {
		t.Cleanup(func() { _ = c.(interface{ Close() error }).Close() })
		must(0, must(c.(syscall.Conn).SyscallConn()).Control(func(raw uintptr) { fd = uint64(raw) }))
		return fd
	}
	dir := t.TempDir()
	file := descriptor(must(os.Create(dir + "/größe")))
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	client := descriptor(must(net.Dial("tcp", server.Addr().String())))
	var set unix.FdSet
	set.Set(int(client))
	cwd := unix.AT_FDCWD

	for _, c := range []struct {
		syscall string
		args    [6]uint64
		want    string
	}{
		{"fsync", [6]uint64{file}, dir + "/größe"},
		{"openat", [6]uint64{descriptor(must(os.Open(dir))), address([8]byte{'a', 0xff})}, dir + "/a\uFFFD"},
		{"statx", [6]uint64{uint64(cwd), address([8]byte{'b'})}, must(os.Getwd()) + "/b"},
		{"openat", [6]uint64{uint64(cwd), 8}, ""},
		{"read", [6]uint64{client}, server.Addr().String()},
		{"accept4", [6]uint64{descriptor(server)}, "socket at " + server.Addr().String()},
		{"recvmsg", [6]uint64{descriptor(must(net.Dial("udp", server.Addr().String())))}, server.Addr().String()},
		{"ppoll", [6]uint64{address(unix.PollFd{Fd: int32(file)}), 1}, dir + "/größe"},
		{"ppoll", [6]uint64{address([2]unix.PollFd{}), 2}, ""},
		{"pselect6", [6]uint64{client + 1, 0, address(set)}, server.Addr().String()},
		{"futex", [6]uint64{file}, ""},
	} {
		if got := (Process{PID: os.Getpid()}).Target(os.Getpid(), c.syscall, c.args); got != c.want {
			t.Errorf("%s: got %q, want %q", c.syscall, got, c.want)
		}
	}
	if got := parseAddress("B80D0120000000000000000001000000:1538").String(); got != "[2001:db8::1]:5432" {
		t.Errorf("got %s", got)
	}
}

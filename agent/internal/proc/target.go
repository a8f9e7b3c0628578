package proc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// argument says how a syscall names what it works on.
type argument int

const (
	descriptorFirst argument = iota + 1
	pathFirst
	pathInDirectory
	pollList
	descriptorSets
)

var arguments = map[string]argument{}

func init() {
	for kind, names := range map[argument]string{
		descriptorFirst: `read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 ioctl lseek fstat fstatfs
			getdents getdents64 fchmod fchown ftruncate fallocate fadvise64 readahead fgetxattr fchdir fsync fdatasync syncfs
			sync_file_range sendfile splice tee vmsplice copy_file_range connect accept accept4 sendto sendmsg sendmmsg
			recvfrom recvmsg recvmmsg shutdown flock fcntl`,
		pathFirst: `open creat stat lstat access readlink mkdir rmdir unlink rename link chmod chown lchown statfs truncate
			getxattr lgetxattr setxattr listxattr chdir`,
		pathInDirectory: `openat openat2 statx newfstatat readlinkat faccessat faccessat2 mkdirat mknodat unlinkat renameat
			renameat2 linkat fchmodat fchownat utimensat`,
		pollList:       "poll ppoll",
		descriptorSets: "select pselect6",
	} {
		for name := range strings.FieldsSeq(names) {
			arguments[name] = kind
		}
	}
}

// Target returns the path of the file, or the peer of the socket, that a blocked thread's syscall
// waits for. It returns nothing if there is not exactly one.
func (p Process) Target(tid int, syscall string, args [6]uint64) string {
	t := task{p.Path(fmt.Sprint("task/", tid)), target.Memory(tid)}
	var name string
	switch arguments[syscall] {
	case descriptorFirst:
		name = t.descriptor(int32(args[0]))
	case pathFirst:
		name = t.path(unix.AT_FDCWD, args[0])
	case pathInDirectory:
		name = t.path(int32(args[0]), args[1])
	case pollList:
		var fd [4]byte
		if _, err := t.memory.ReadAt(fd[:], int64(args[0])); err == nil && uint32(args[1]) == 1 {
			name = t.descriptor(int32(binary.LittleEndian.Uint32(fd[:])))
		}
	case descriptorSets:
		name = t.onlyMember(uint32(args[0]), args[1:3])
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

type task struct {
	proc   string
	memory target.Memory
}

func (t task) descriptor(fd int32) string {
	link := fmt.Sprintf("%s/fd/%d", t.proc, fd)
	name, err := os.Readlink(link)
	if err != nil {
		return ""
	}
	var inode uint64
	if _, err := fmt.Sscanf(name, "socket:[%d]", &inode); err == nil {
		if peer := socketPeer(t.proc, link, inode); peer != "" {
			return peer
		}
	}
	if fd <= 2 && !path.IsAbs(name) {
		return []string{"stdin", "stdout", "stderr"}[fd] + ", " + name
	}
	return name
}

func (t task) path(dir int32, addr uint64) string {
	var buffer [unix.PathMax]byte
	n, _ := t.memory.ReadAt(buffer[:], int64(addr)) // short at the end of a mapping
	text, _, ok := bytes.Cut(buffer[:n], []byte{0})
	name := string(text)
	switch {
	case !ok && addr != 0:
		return ""
	case path.IsAbs(name):
		return name
	case dir == unix.AT_FDCWD:
		cwd, _ := os.Readlink(t.proc + "/cwd") // if it fails, the name stays relative
		return path.Join(cwd, name)
	}
	return path.Join(t.descriptor(dir), name)
}

// onlyMember names the descriptor in select's sets, if they hold just one.
func (t task) onlyMember(count uint32, sets []uint64) string {
	only := int32(-1)
	for _, addr := range sets {
		var bits [unix.FD_SETSIZE / 8]byte
		n, _ := t.memory.ReadAt(bits[:min((count+7)/8, uint32(len(bits)))], int64(addr)) // a set may be absent
		for fd := range int32(8 * n) {
			if bits[fd/8]>>(fd%8)&1 == 0 || fd == only {
				continue
			}
			if only >= 0 {
				return ""
			}
			only = fd
		}
	}
	return t.descriptor(only)
}

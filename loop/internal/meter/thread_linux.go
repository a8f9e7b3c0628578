package meter

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

func threadID() int { return unix.Gettid() }

// readTask returns a file about a thread of this process, or nothing if it cannot be read.
func readTask(tid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/%s", tid, name))
	return string(text)
}

func readThread(tid int) (t thread) {
	_, err := fmt.Sscanf(readTask(tid, "schedstat"), "%d %d", &t.cpu, &t.delay)
	t.known = err == nil
	return t
}

// waits are the blocking system calls worth naming. The first argument of those with a target
// is a descriptor. Futexes are left out: they are how Go parks a thread for any reason.
var waits = map[int]struct {
	name   string
	cause  instrument.Cause
	target bool
}{
	unix.SYS_READ:            {"read", instrument.CauseIO, true},
	unix.SYS_WRITE:           {"write", instrument.CauseIO, true},
	unix.SYS_READV:           {"readv", instrument.CauseIO, true},
	unix.SYS_WRITEV:          {"writev", instrument.CauseIO, true},
	unix.SYS_PREAD64:         {"pread64", instrument.CauseIO, true},
	unix.SYS_PWRITE64:        {"pwrite64", instrument.CauseIO, true},
	unix.SYS_FSYNC:           {"fsync", instrument.CauseIO, true},
	unix.SYS_FDATASYNC:       {"fdatasync", instrument.CauseIO, true},
	unix.SYS_GETDENTS64:      {"getdents64", instrument.CauseIO, true},
	unix.SYS_CONNECT:         {"connect", instrument.CauseIO, true},
	unix.SYS_ACCEPT4:         {"accept4", instrument.CauseIO, true},
	unix.SYS_RECVFROM:        {"recvfrom", instrument.CauseIO, true},
	unix.SYS_RECVMSG:         {"recvmsg", instrument.CauseIO, true},
	unix.SYS_SENDTO:          {"sendto", instrument.CauseIO, true},
	unix.SYS_SENDMSG:         {"sendmsg", instrument.CauseIO, true},
	unix.SYS_OPENAT:          {"openat", instrument.CauseIO, false},
	unix.SYS_PPOLL:           {"ppoll", instrument.CauseIO, false},
	unix.SYS_FLOCK:           {"flock", instrument.CauseLock, true},
	unix.SYS_NANOSLEEP:       {"nanosleep", instrument.CauseSleep, false},
	unix.SYS_CLOCK_NANOSLEEP: {"clock_nanosleep", instrument.CauseSleep, false},
	unix.SYS_WAIT4:           {"wait4", instrument.CauseChild, false},
	unix.SYS_WAITID:          {"waitid", instrument.CauseChild, false},
}

// readWait returns the call that a thread is blocked in, or that it is running. It returns
// nothing of any other wait.
func readWait(tid int) blame.Activity {
	var number int
	var fd uint64
	text := readTask(tid, "syscall")
	if strings.HasPrefix(text, "running") {
		return blame.Activity{Cause: instrument.CauseCPU}
	}
	if _, err := fmt.Sscanf(text, "%d %v", &number, &fd); err != nil {
		return blame.Activity{}
	}
	call := waits[number]
	wait := blame.Activity{Syscall: call.name, Cause: call.cause}
	if call.target {
		wait.Target, _ = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)) // absent if it has been closed
	}
	return wait
}

// Package syscalls names the syscalls that a thread can sleep in, and says what it then waits for.
package syscalls

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

type table map[instrument.Cause]map[int]string

var everywhere = table{
	instrument.CauseIO: {
		unix.SYS_READ: "read", unix.SYS_WRITE: "write", unix.SYS_READV: "readv", unix.SYS_WRITEV: "writev",
		unix.SYS_PREAD64: "pread64", unix.SYS_PWRITE64: "pwrite64", unix.SYS_PREADV: "preadv",
		unix.SYS_PWRITEV: "pwritev", unix.SYS_PREADV2: "preadv2", unix.SYS_PWRITEV2: "pwritev2",
		unix.SYS_OPENAT: "openat", unix.SYS_OPENAT2: "openat2", unix.SYS_CLOSE: "close", unix.SYS_IOCTL: "ioctl",
		unix.SYS_LSEEK: "lseek", unix.SYS_FSTAT: "fstat", unix.SYS_STATX: "statx", unix.SYS_STATFS: "statfs",
		unix.SYS_FSTATFS: "fstatfs", unix.SYS_GETDENTS64: "getdents64", unix.SYS_READLINKAT: "readlinkat",
		unix.SYS_FACCESSAT: "faccessat", unix.SYS_FACCESSAT2: "faccessat2", unix.SYS_MKDIRAT: "mkdirat",
		unix.SYS_MKNODAT: "mknodat", unix.SYS_UNLINKAT: "unlinkat", unix.SYS_RENAMEAT: "renameat",
		unix.SYS_RENAMEAT2: "renameat2", unix.SYS_LINKAT: "linkat", unix.SYS_SYMLINKAT: "symlinkat",
		unix.SYS_FCHMOD: "fchmod", unix.SYS_FCHMODAT: "fchmodat", unix.SYS_FCHOWN: "fchown",
		unix.SYS_FCHOWNAT: "fchownat", unix.SYS_UTIMENSAT: "utimensat", unix.SYS_TRUNCATE: "truncate",
		unix.SYS_FTRUNCATE: "ftruncate", unix.SYS_FALLOCATE: "fallocate", unix.SYS_FADVISE64: "fadvise64",
		unix.SYS_READAHEAD: "readahead", unix.SYS_GETXATTR: "getxattr", unix.SYS_LGETXATTR: "lgetxattr",
		unix.SYS_FGETXATTR: "fgetxattr", unix.SYS_SETXATTR: "setxattr", unix.SYS_LISTXATTR: "listxattr",
		unix.SYS_CHDIR: "chdir", unix.SYS_FCHDIR: "fchdir", unix.SYS_GETCWD: "getcwd", unix.SYS_FSYNC: "fsync",
		unix.SYS_FDATASYNC: "fdatasync", unix.SYS_SYNC: "sync", unix.SYS_SYNCFS: "syncfs",
		unix.SYS_SYNC_FILE_RANGE: "sync_file_range", unix.SYS_MSYNC: "msync", unix.SYS_SENDFILE: "sendfile",
		unix.SYS_SPLICE: "splice", unix.SYS_TEE: "tee", unix.SYS_VMSPLICE: "vmsplice",
		unix.SYS_COPY_FILE_RANGE: "copy_file_range", unix.SYS_CONNECT: "connect", unix.SYS_ACCEPT: "accept",
		unix.SYS_ACCEPT4: "accept4", unix.SYS_SENDTO: "sendto", unix.SYS_SENDMSG: "sendmsg",
		unix.SYS_SENDMMSG: "sendmmsg", unix.SYS_RECVFROM: "recvfrom", unix.SYS_RECVMSG: "recvmsg",
		unix.SYS_RECVMMSG: "recvmmsg", unix.SYS_SHUTDOWN: "shutdown", unix.SYS_PPOLL: "ppoll",
		unix.SYS_PSELECT6: "pselect6", unix.SYS_EPOLL_PWAIT: "epoll_pwait", unix.SYS_EPOLL_PWAIT2: "epoll_pwait2",
		unix.SYS_IO_GETEVENTS: "io_getevents", unix.SYS_IO_SUBMIT: "io_submit",
		unix.SYS_IO_URING_ENTER: "io_uring_enter", unix.SYS_GETRANDOM: "getrandom", unix.SYS_MSGRCV: "msgrcv",
		unix.SYS_MSGSND: "msgsnd", unix.SYS_MQ_TIMEDRECEIVE: "mq_timedreceive", unix.SYS_MQ_TIMEDSEND: "mq_timedsend",
		unix.SYS_INOTIFY_ADD_WATCH: "inotify_add_watch", unix.SYS_NEWFSTATAT: "newfstatat",
	},
	instrument.CauseLock: {
		unix.SYS_FUTEX: "futex", unix.SYS_FUTEX_WAITV: "futex_waitv", unix.SYS_FLOCK: "flock", unix.SYS_FCNTL: "fcntl",
		unix.SYS_SEMOP: "semop", unix.SYS_SEMTIMEDOP: "semtimedop",
	},
	instrument.CauseSleep: {
		unix.SYS_NANOSLEEP: "nanosleep", unix.SYS_CLOCK_NANOSLEEP: "clock_nanosleep",
		unix.SYS_RT_SIGSUSPEND: "rt_sigsuspend", unix.SYS_RT_SIGTIMEDWAIT: "rt_sigtimedwait",
		unix.SYS_RESTART_SYSCALL: "restart_syscall",
	},
	instrument.CauseChild: {
		unix.SYS_CLONE: "clone", unix.SYS_CLONE3: "clone3", unix.SYS_WAIT4: "wait4", unix.SYS_WAITID: "waitid",
	},
	instrument.CausePaging: {
		unix.SYS_MMAP: "mmap", unix.SYS_MUNMAP: "munmap", unix.SYS_MREMAP: "mremap", unix.SYS_MPROTECT: "mprotect",
		unix.SYS_MADVISE: "madvise", unix.SYS_BRK: "brk", unix.SYS_MLOCK: "mlock", unix.SYS_MLOCKALL: "mlockall",
	},
}

var (
	names  = map[int]string{}
	causes = map[string]instrument.Cause{}
)

func init() {
	for _, t := range []table{everywhere, legacy} {
		for cause, calls := range t {
			for number, name := range calls {
				names[number], causes[name] = name, cause
			}
		}
	}
}

// Name returns the name of a syscall of this architecture, or "syscall_N" for one that seldom sleeps.
func Name(number int) string {
	if name, ok := names[number]; ok {
		return name
	}
	return "syscall_" + strconv.Itoa(number)
}

// Cause returns what a thread asleep in the named syscall waits for.
func Cause(name string) instrument.Cause {
	if cause, ok := causes[name]; ok {
		return cause
	}
	return instrument.CauseUnknown
}

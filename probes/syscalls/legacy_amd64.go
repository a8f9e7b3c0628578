package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

// legacy holds the calls that newer architectures do without.
var legacy = table{
	instrument.CauseIO: {
		unix.SYS_OPEN: "open", unix.SYS_CREAT: "creat", unix.SYS_STAT: "stat", unix.SYS_LSTAT: "lstat",
		unix.SYS_ACCESS: "access", unix.SYS_READLINK: "readlink", unix.SYS_GETDENTS: "getdents",
		unix.SYS_MKDIR: "mkdir", unix.SYS_RMDIR: "rmdir", unix.SYS_UNLINK: "unlink", unix.SYS_RENAME: "rename",
		unix.SYS_LINK: "link", unix.SYS_SYMLINK: "symlink", unix.SYS_CHMOD: "chmod", unix.SYS_CHOWN: "chown",
		unix.SYS_LCHOWN: "lchown", unix.SYS_POLL: "poll", unix.SYS_SELECT: "select", unix.SYS_EPOLL_WAIT: "epoll_wait",
	},
	instrument.CauseSleep: {
		unix.SYS_PAUSE: "pause",
	},
	instrument.CauseChild: {
		unix.SYS_FORK: "fork", unix.SYS_VFORK: "vfork",
	},
}

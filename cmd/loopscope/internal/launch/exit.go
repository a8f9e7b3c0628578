package launch

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// AwaitExit returns once a process, which need not be our child, has exited or ctx is done.
func AwaitExit(ctx context.Context, pid int) error {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err == unix.ESRCH {
		return nil
	}
	if err != nil {
		return fmt.Errorf("wait for process %d: %w", pid, err)
	}
	process := os.NewFile(uintptr(fd), "pidfd")
	defer process.Close() //nolint:errcheck // holds no data
	defer context.AfterFunc(ctx, func() { _ = process.Close() })()

	raw, err := process.SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0
		})
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

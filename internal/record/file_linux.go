package record

import (
	"os"

	"golang.org/x/sys/unix"
)

// createFile returns a memory file of the region's size, or nil where a sandbox forbids one.
func createFile() *os.File {
	fd, err := unix.MemfdCreate(FileName, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), FileName)
	if file.Truncate(int64(size)) != nil {
		_ = file.Close()
		return nil
	}
	return file
}

// seal fixes the file's size, so that a reader's mapping cannot fault, and leaves the mapping
// already made as the only way to write it. A reader refuses a file that this failed for.
func seal(file *os.File) {
	_, _ = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_FUTURE_WRITE|unix.F_SEAL_SEAL)
}

package sys

import "golang.org/x/sys/unix"

// Read reads from any descriptor. The count is never negative.
func Read(fd int, p []byte) (int, error) {
	n, err := unix.Read(fd, p)
	return max(n, 0), err
}

// Write writes to any descriptor. The count is never negative.
func Write(fd int, p []byte) (int, error) {
	n, err := unix.Write(fd, p)
	return max(n, 0), err
}

// TerminalMode returns a terminal's settings. It fails for anything but a terminal.
func TerminalMode(fd int) (*unix.Termios, error) { return unix.IoctlGetTermios(fd, getTermios) }

// SetTerminalMode changes a terminal's settings at once.
func SetTerminalMode(fd int, mode *unix.Termios) error {
	return unix.IoctlSetTermios(fd, setTermios, mode)
}

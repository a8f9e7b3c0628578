package loop

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/sys"
)

// fileState is what a stream has changed in a file that others may share.
type fileState struct {
	info        os.FileInfo
	wasBlocking bool
	mode        *unix.Termios // nil unless the terminal is raw
}

// restoreFile is done at Close, when a file that has gone away needs none.
func (s *Stream) restoreFile() {
	if s.file.mode != nil {
		_ = sys.SetTerminalMode(s.w.fd, s.file.mode)
	}
	if !s.file.wasBlocking {
		return
	}
	for r := range s.loop.owners.All {
		if other, ok := r.self.(*Stream); ok && other.file != nil && os.SameFile(other.file.info, s.file.info) {
			other.file.wasBlocking = true // it may share the flag, so it is left to the last
			return
		}
	}
	_ = unix.SetNonblock(s.w.fd, false)
}

// OpenStream makes a stream of a pipe, a terminal or a stream socket, such as [os.Stdin] may be.
// The stream has a descriptor of its own, so the caller still closes f. Until the stream is closed,
// f may be in non-blocking mode. Regular files cannot be polled; see [Loop.ReadAt].
func (l *Loop) OpenStream(f *os.File) (*Stream, error) {
	if err := l.accepts("open stream", true); err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, fmt.Errorf("open stream: %w", err)
	}
	fd, err := sys.Dup(f)
	if err != nil {
		return nil, fmt.Errorf("open stream on %s: %w", f.Name(), err)
	}

	kind, socket := record.Pipe, info.Mode()&os.ModeSocket != 0
	switch _, notTerminal := sys.TerminalMode(fd); {
	case socket:
		kind = streamKind(fd)
	case notTerminal == nil:
		kind = record.TTY
	case info.Mode()&os.ModeNamedPipe == 0:
		err = errors.New("it is not a pipe, a terminal or a socket")
	}
	if err == nil && !socket {
		if own := sys.Reopen(fd); own >= 0 {
			fd, err = own, unix.Close(fd)
		}
	}
	var flags int
	if err == nil {
		flags, err = unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open stream on %s: %w", f.Name(), err), unix.Close(fd))
	}
	s := l.newStream(fd, kind, socket)
	s.file = &fileState{info: info, wasBlocking: flags&unix.O_NONBLOCK == 0}
	return s, nil
}

// SetRaw says whether a terminal passes on each key as it is typed, without echo, editing or
// signals. Close undoes it.
func (s *Stream) SetRaw(raw bool) error {
	if err := s.usable("set mode of"); err != nil {
		return err
	}
	mode, err := sys.TerminalMode(s.w.fd)
	switch {
	case err != nil:
	case !raw && s.file.mode != nil:
		err = sys.SetTerminalMode(s.w.fd, s.file.mode)
		s.file.mode = nil
	case raw && s.file.mode == nil:
		s.file.mode = new(*mode)
		mode.Iflag &^= unix.BRKINT | unix.ICRNL | unix.INPCK | unix.ISTRIP | unix.IXON
		mode.Lflag &^= unix.ECHO | unix.ICANON | unix.IEXTEN | unix.ISIG
		mode.Cflag |= unix.CS8
		mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
		err = sys.SetTerminalMode(s.w.fd, mode)
	}
	if err != nil {
		return s.fail("set mode of", err)
	}
	return nil
}

// WindowSize returns a terminal's size in characters.
func (s *Stream) WindowSize() (columns, rows int, err error) {
	if err := s.usable("get size of"); err != nil {
		return 0, 0, err
	}
	size, err := unix.IoctlGetWinsize(s.w.fd, unix.TIOCGWINSZ)
	if err != nil {
		return 0, 0, s.fail("get size of", err)
	}
	return int(size.Col), int(size.Row), nil
}

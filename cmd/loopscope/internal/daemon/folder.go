package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The files in the data folder.
const (
	tokenFile        = "token"
	metricsTokenFile = "metrics-token"
	historyFile      = "history.db"
	lockFile         = "lock"
)

// systemDataDir is the data folder of an agent that runs as root.
const systemDataDir = "/var/lib/loopscope"

// DefaultDataDir returns the data folder for the user that this process runs as.
func DefaultDataDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" && os.Geteuid() != 0 {
		return filepath.Join(state, "loopscope")
	}
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local", "state", "loopscope")
	}
	return systemDataDir
}

// lockFolder makes the data folder and takes it until the file is closed or the process ends.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data-dir", err)
	}
	lock, err := openPrivate(filepath.Join(dir, lockFile))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another agent is using %s; stop it, or choose another folder with --data-dir", dir)
		}
		return nil, fmt.Errorf("lock %s: %w; choose another folder with --data-dir", dir, err)
	}
	return lock, nil
}

// openPrivate opens or makes a file that only this user can read. It refuses a link, and a file
// that someone else has put there.
func openPrivate(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data-dir", err)
	}
	info, err := f.Stat()
	if err == nil && (!info.Mode().IsRegular() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		err = fmt.Errorf("%s is not a file of this user's; remove it, or choose another folder with --data-dir", path)
	}
	if err == nil && info.Mode().Perm() != 0o600 {
		err = f.Chmod(0o600)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// claim makes sure that each file is this user's alone.
func claim(paths ...string) error {
	for _, path := range paths {
		f, err := openPrivate(path)
		if err != nil {
			return err
		}
		_ = f.Close() // nothing was written
	}
	return nil
}

// keptToken returns the token in a file, and makes one if there is none.
func keptToken(path string) (token string, err error) {
	f, err := openPrivate(path)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	token, err = readToken(f)
	if token != "" || err != nil {
		return token, err
	}
	token = rand.Text()
	if _, err := f.WriteAt([]byte(token+"\n"), 0); err != nil {
		return "", fmt.Errorf("%w; make room, or set LOOPSCOPE_TOKEN and LOOPSCOPE_METRICS_TOKEN", err)
	}
	return token, f.Sync()
}

// ReadToken returns the token of the agent whose data folder is dir.
func ReadToken(dir string) (string, error) {
	f, err := os.Open(filepath.Join(dir, tokenFile))
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	return readToken(f)
}

func readToken(f *os.File) (string, error) {
	data, err := io.ReadAll(io.LimitReader(f, 4096))
	return CleanToken(string(data)), err
}

// CleanToken removes what an editor or a shell leaves around a token.
func CleanToken(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

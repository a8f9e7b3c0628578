//go:build !linux

package poller

// New returns the system's best poller.
func New() (Poller, error) { return NewPoll() }

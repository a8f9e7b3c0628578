//go:build !linux

package poller

const edge = 0

// New returns the system's best poller.
func New() (Poller, error) { return NewPoll() }

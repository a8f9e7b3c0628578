package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TCGETS, unix.TCSETS

// ReusePort fails: this system has no such option.
func ReusePort(int) error { return errors.ErrUnsupported }

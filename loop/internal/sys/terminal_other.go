//go:build !linux

package sys

// Reopen returns -1: only Linux can open a terminal or a pipe again from its descriptor.
func Reopen(int) int { return -1 }

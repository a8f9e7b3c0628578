//go:build !linux

package sys

// ReopenTerminal returns -1: only Linux can open a terminal again from its descriptor.
func ReopenTerminal(int) int { return -1 }

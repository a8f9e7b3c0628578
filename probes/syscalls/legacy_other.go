//go:build !amd64

package syscalls

var legacy table

//go:build !linux

package record

import "os"

func createFile() *os.File { return nil }
func seal(*os.File)        {}

// Command gospin computes for ever on one thread.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

var sink int

//go:noinline
func step() {
	var scratch [4096]int
	for i := range scratch {
		scratch[i] = i * sink
	}
	sink += scratch[sink&4095]
}

//go:noinline
func crunch() {
	for {
		step() // at main.crunch
	}
}

func main() {
	runtime.LockOSThread()
	fmt.Println("thread", syscall.Gettid())
	crunch() // at main.main
}

//go:build !linux

package meter

import (
	"time"

	"github.com/loopscope/loopscope/internal/blame"
)

// Only Linux tells a process about its threads. Elsewhere, causes come from stacks alone.

func threadID() int               { return 0 }
func readThread(int) thread       { return thread{} }
func readWait(int) blame.Activity { return blame.Activity{} }

// threadCPU returns the elapsed time, which no thread's CPU time outruns.
func threadCPU() time.Duration { return Now() }

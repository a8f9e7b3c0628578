//go:build !linux

package meter

import (
	"github.com/loopscope/loopscope/internal/blame"
)

// Only Linux tells a process about its threads. Elsewhere, causes come from stacks alone.

func threadID() int               { return 0 }
func readThread(int) thread       { return thread{} }
func readWait(int) blame.Activity { return blame.Activity{} }

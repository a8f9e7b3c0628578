// Package spin waits on the CPU for what is a moment away. Putting a thread to sleep and waking it
// costs both sides several microseconds, and more for a loop's thread, which is locked.
package spin

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var processors atomic.Int64

// Check notes how many goroutines can run at once. Call it now and then.
func Check() {
	if now := int64(runtime.GOMAXPROCS(0)); now != processors.Load() {
		processors.Store(now)
	}
}

// Processors returns how many goroutines could run at once, when last checked.
func Processors() int64 { return processors.Load() }

// Alone reports whether only one goroutine can run at a time. Nothing spins then.
func Alone() bool { return Processors() == 1 }

const pause = 4 * time.Microsecond

// Pause lets a producer on another CPU get ahead. It touches no shared memory, so the producer runs
// at full speed, and its work is then taken in one batch.
func Pause() {
	for start := time.Now(); time.Since(start) < pause && !Alone(); {
	}
}

// Mutex is a mutex for sections of a few instructions. Unlike a [sync.Mutex], it spins briefly even
// when other goroutines wait to run.
type Mutex struct{ sync.Mutex }

// tries lasts a microsecond or two.
const tries = 2000

// Lock locks the mutex.
func (m *Mutex) Lock() {
	for try := 0; !m.TryLock(); try++ {
		if try == tries || Alone() {
			m.Mutex.Lock()
			return
		}
	}
}

// Package budget rations what is earned back as time passes, such as CPU time or bytes of output.
package budget

import (
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Budget is a token bucket, kept as a debt of time. Whoever uses it chooses how much debt each
// kind of work may leave, so that work that matters less is refused first. The zero value owes
// nothing, and is safe for concurrent use.
type Budget struct {
	mu     sync.Mutex
	repaid time.Time
}

// Spend adds something that takes the time d to earn back.
func (b *Budget) Spend(d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.repaid = time.Now().Add(max(time.Until(b.repaid), 0) + d)
}

// Owed returns how long it will be until all that was spent has been earned back.
func (b *Budget) Owed() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(time.Until(b.repaid), 0)
}

// CPU does some work, and returns the CPU time that it took. Unlike the time that passes, that does
// not grow when the work is preempted or blocks.
func CPU(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // every supported system has this clock
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}

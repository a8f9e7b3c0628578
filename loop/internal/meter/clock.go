package meter

import (
	"time"
	"unsafe"
)

var epoch = time.Now()

// Now reads the process's clock, which is monotonic and starts at zero.
func Now() time.Duration { return time.Since(epoch) }

// Time returns a reading of the process's clock as a time that is good for comparing with others.
func Time(t time.Duration) time.Time { return epoch.Add(t) }

// wall returns what the wall clock, as it is set now, said at a reading of the process's clock.
func wall(t time.Duration) time.Time {
	now := time.Now()
	return now.Add(t - now.Sub(epoch))
}

// PC returns the entry point of fn, which must be a function and not nil. It is what
// reflect.Value.Pointer returns, in one load.
func PC[F any](fn F) uintptr { return **(**uintptr)(unsafe.Pointer(&fn)) }

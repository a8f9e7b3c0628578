package decode

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

// Offsets and values in libuv's handles, the same since 1.21.
const (
	loopHandles  = 16
	handleType   = 16
	handleLink   = 32
	handleFlags  = 88
	timerTimeout = 128

	timerType                                 = 13
	closingFlag, activeFlag, keepsRunningFlag = 0x1, 0x4, 0x8

	// mostHandles bounds the search. Node's timer is among a loop's first handles.
	mostHandles = 1024
)

// Timers is what a loop's timers wait for. Those that do not keep it running are left out: nobody
// relies on them, and V8 sets some for its own chores.
type Timers struct {
	// Next is when the first is due, on the monotonic clock, or zero if none is set.
	Next time.Duration
	// Firing says that one has come due and has not been set again. Node's one timer, which stands
	// for all of JavaScript's, is so during their callbacks, and then hides when the next is due.
	Firing bool
}

// ReadTimers reads the timers of the uv_loop_t at an address.
func ReadTimers(memory *target.View, loop uint64) (timers Timers) {
	head := loop + loopHandles
	link := memory.U64(head)
	for count := 0; link != head && link != 0 && count < mostHandles; count++ {
		handle := link - handleLink
		link = memory.U64(link)
		flags := memory.U32(handle + handleFlags)
		if memory.U32(handle+handleType) != timerType || flags&(closingFlag|keepsRunningFlag) != keepsRunningFlag {
			continue
		}
		due := time.Duration(memory.U64(handle+timerTimeout)) * time.Millisecond
		switch {
		case due <= 0:
		case flags&activeFlag == 0:
			timers.Firing = true
		case timers.Next == 0 || due < timers.Next:
			timers.Next = due
		}
	}
	return timers
}

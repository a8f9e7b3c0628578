package decode

import (
	"encoding/binary"
	"slices"
)

// LoopState is what a uv_loop_t says of itself.
type LoopState struct {
	// Handles and Requests count the active ones that keep the loop alive.
	Handles, Requests int
	// IdleMetrics says that the loop makes a zero poll before every blocking one.
	IdleMetrics bool
}

const (
	// pollFrames is enough stack for uv__io_poll, with its buffers, and for uv_run.
	pollFrames = 32 << 10
	// Pointers lie between these.
	leastPointer, mostPointer = 1 << 16, 1 << 56
	idleMetricsFlag           = 1
)

var le = binary.LittleEndian

// FindLoop returns the address of the uv_loop_t whose poller is fd, or zero. It tries the
// pointers on the stack of the loop's thread, which ends at sp while the thread is polling.
func (l *Library) FindLoop(sp uint64, fd int) uint64 {
	frames := make([]byte, pollFrames)
	n, _ := l.memory.ReadAt(frames, int64(sp)) // the stack may begin sooner
	tried := map[uint64]bool{}
	for word := range slices.Chunk(frames[:n&^7], 8) {
		if pointer := le.Uint64(word); pointer%8 == 0 && leastPointer <= pointer && pointer < mostPointer && !tried[pointer] {
			if _, ok := l.ReadLoop(pointer, fd); ok {
				return pointer
			}
			tried[pointer] = true
		}
	}
	return 0
}

// ReadLoop reads the loop at an address. It reports false unless there is one, with the poller fd.
func (l *Library) ReadLoop(address uint64, fd int) (LoopState, bool) {
	var raw [loopDoneAsync + handleLoop + 16]byte
	if _, err := l.memory.ReadAt(raw[:], int64(address)); err != nil || int32(le.Uint32(raw[loopBackendFD:])) != int32(fd) {
		return LoopState{}, false
	}
	// A loop holds a handle that points back to it.
	if !slices.ContainsFunc(mutexGrowths, func(growth int64) bool { return le.Uint64(raw[loopDoneAsync+growth+handleLoop:]) == address }) {
		return LoopState{}, false
	}
	var flags [4]byte
	_, _ = l.memory.ReadAt(flags[:], int64(le.Uint64(raw[loopInternalFields:]))) // none before 1.39
	return LoopState{
		Handles: int(le.Uint32(raw[loopActiveHandles:])), Requests: int(le.Uint32(raw[loopActiveRequests:])),
		IdleMetrics: le.Uint32(flags[:])&idleMetricsFlag != 0,
	}, true
}

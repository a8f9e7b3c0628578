// Package decode sees into libuv from outside, in Node.js, uvloop or any other program.
//
// It reads a build's machine code to learn where each phase and each job begins, so it needs only
// the symbols that libuv exports. With that it names the phase of a stack, reads loops and the
// thread pool from a process's memory, and says where uprobes can time phases and jobs.
package decode

// Offsets in libuv's public structures. They are part of its ABI, and so are the same in every
// 1.x release, on 64-bit Linux.
const (
	loopActiveHandles  = 8
	loopActiveRequests = 32
	loopInternalFields = 40
	loopBackendFD      = 64
	loopWatcherQueue   = 88
	loopDoneMutex      = 136

	// These follow a mutex, and so lie further on by one of [mutexGrowths].
	loopDoneAsync      = 176
	loopClosingHandles = 360
	loopPrepareHandles = 384
	loopCheckHandles   = 400
	loopIdleHandles    = 416
	loopTimerHeap      = 520
	loopTime           = 544

	handleLoop = 8
	// jobLink is where a struct uv__work is linked into a queue.
	jobLink = 24
)

// mutexGrowths are by how much a pthread_mutex_t may exceed 40 bytes. glibc's does on arm64.
var mutexGrowths = []int64{0, 8}

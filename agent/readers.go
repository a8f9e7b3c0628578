package agent

import (
	"sync"
	"time"
)

// readPatience is how long anything waits for a read of a process. That needs the process's memory
// or files, which the very fault that holds its loop may hold too.
const readPatience = 500 * time.Millisecond

// readers limits how many reads of processes run at once, to its capacity. A read that outlasts
// readPatience stops counting, so that hung processes cannot keep the others from being read.
type readers chan struct{}

// run waits for its turn, and reads.
func (r readers) run(read func()) {
	r <- struct{}{}
	r.hold(read)
}

// start waits for its turn, and reads in the background.
func (r readers) start(read func()) {
	r <- struct{}{}
	go r.hold(read)
}

func (r readers) hold(read func()) {
	leave := sync.OnceFunc(func() { <-r })
	defer leave()
	defer time.AfterFunc(readPatience, leave).Stop()
	read()
}

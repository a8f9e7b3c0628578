package agent

import (
	"sync"
	"time"
)

// readPatience is how long anything waits for a read of a process. That needs the process's memory
// or files, which the very fault that holds its loop may hold too.
const readPatience = 500 * time.Millisecond

// finishes does something that may hang, and reports whether it was done within the patience.
func finishes(patience time.Duration, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	select {
	case <-done:
		return true
	case <-time.After(patience):
		return false
	}
}

// readers limits how many reads of processes run at once, to its capacity. A read that outlasts
// readPatience stops counting, so that hung processes cannot keep the others from being read.
type readers chan struct{}

// run waits for its turn, and reads.
func (r readers) run(read func()) {
	r <- struct{}{}
	r.takeTurn(read)
}

// start waits for its turn, and reads in the background.
func (r readers) start(read func()) {
	r <- struct{}{}
	go r.takeTurn(read)
}

func (r readers) takeTurn(read func()) {
	leave := sync.OnceFunc(func() { <-r })
	defer leave()
	defer time.AfterFunc(readPatience, leave).Stop()
	read()
}

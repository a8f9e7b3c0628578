package loop

import (
	"context"
	"time"

	"github.com/loopscope/loopscope/internal/record"
)

// Drain winds a server down. It closes the listeners, and lets the loop run until every connection
// that was accepted or adopted has been closed, every request has finished and every referenced child
// has exited, or for grace at most.
// It then closes all handles and cancels the queued jobs, so that Run returns as soon as no job runs.
// Until it has, new handles, requests and posts get [ErrClosed].
//
// Last, done, which may be nil, gets nil, or [context.DeadlineExceeded] if grace ran out.
func (l *Loop) Drain(grace time.Duration, done func(error)) error {
	if err := l.accepts("drain", true); err != nil {
		return err
	}
	for h := range l.Handles() {
		if listener, ok := h.(*Listener); ok {
			listener.Close()
		}
	}

	result := ErrCanceled // if something else closes the timer
	var deadline *Timer
	finish := func(err error) {
		result = err
		deadline.Close() // first, so that its close callback comes last
		l.drained = true
		l.closeAll()
	}
	deadline = l.NewTimer(func() { finish(context.DeadlineExceeded) })
	if done != nil {
		deadline.OnClose(func() { done(result) })
	}
	l.UpdateNow()
	deadline.arm(grace)
	return l.NewPrepare(func() {
		for h := range l.late.all {
			if h.kind == record.Process && h.Referenced() {
				return
			}
		}
		if l.io.served == 0 && l.requests == 0 && l.pending.empty() && !l.isClosing() && !l.inbox.hasPosts() {
			finish(nil)
		}
	}).Start()
}

package loop

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
	"github.com/loopscope/loopscope/loop/internal/spin"
)

// What other goroutines know of the loop. Only a loop that is asleep costs a system call to wake.
const (
	awake int32 = iota
	asleep
	notified
)

// fullBatch is a number of posts and jobs that is worth the cache misses of fetching them.
const fullBatch = 64

// inbox is all of a loop that other goroutines touch.
type inbox struct {
	// posts and jobs are the loop's own: what it has taken and not yet run.
	posts queue[post]
	jobs  queue[*job]
	// delivered is how many of both the last poll ran.
	delivered int
	// brisk says that the last job that was delivered was brief, and that nothing has been waited for since.
	brisk bool
	// interrupted says that a panic cut a delivery short.
	interrupted bool
	_           [64]byte // keeps the loop's fields off the senders' cache line

	state    atomic.Int32
	mu       spin.Mutex
	newPosts queue[post]
	newJobs  queue[*job]
	// quota is how many brief jobs must finish before the loop is woken for them.
	quota    int
	refusing bool

	// waking keeps the poller open while it is being woken.
	waking   sync.Mutex
	released bool
}

type post struct {
	fn  func()
	ctx *context.Context
}

// Post has fn called on the loop, in the poll phase. It is safe from any goroutine and never
// waits for the loop. Each function that is accepted is called once, in the order of posting,
// at the latest by [Loop.Close]. The queue has no bound.
func (l *Loop) Post(fn func()) error { return l.post(post{fn: fn}) }

// PostContext is [Loop.Post] for a callback that carries a context.
func (l *Loop) PostContext(ctx context.Context, fn func()) error {
	return l.post(post{fn, carried(ctx)})
}

func (l *Loop) post(p post) error {
	if p.fn == nil {
		return fmt.Errorf("post: %w", errNoCallback)
	}
	in := &l.inbox
	in.mu.Lock()
	if in.refusing {
		in.mu.Unlock()
		return fmt.Errorf("post: %w", ErrClosed)
	}
	in.newPosts.push(p)
	in.mu.Unlock()
	l.wake()
	return nil
}

// handBack gives the loop a job that has finished.
func (l *Loop) handBack(j *job) {
	in, brief := &l.inbox, j.Brief()
	in.mu.Lock()
	in.newJobs.push(j)
	due := in.newJobs.len() >= in.quota || !brief
	in.mu.Unlock()
	if due {
		l.wake()
	}
}

// A loop with a stream of brief jobs, at least briskJobs of them in flight, is woken when half have
// finished, or after briskWait. Waking it for each would cost several times what they do.
const (
	briskJobs = 8
	briskWait = time.Millisecond
)

func (in *inbox) setQuota(quota int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.quota = quota; !in.newJobs.empty() {
		in.state.Store(notified)
	}
}

// wake has the loop look at its inbox, its async handles and its context.
func (l *Loop) wake() {
	in := &l.inbox
	if in.state.Load() == notified || in.state.Swap(notified) != asleep {
		return
	}
	in.waking.Lock()
	defer in.waking.Unlock()
	if !in.released {
		l.poller.Wake()
	}
}

func (in *inbox) hasPosts() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return !in.posts.empty() || !in.newPosts.empty()
}

func (in *inbox) refuse(refusing bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusing = refusing
}

func (in *inbox) release() {
	in.waking.Lock()
	defer in.waking.Unlock()
	in.released = true
}

// deliver runs what other goroutines have sent: finished jobs, posts, async sends, and last of all
// signals and child exits. What is sent meanwhile waits for the next iteration.
func (l *Loop) deliver() {
	in := &l.inbox
	in.state.Store(awake)
	if in.interrupted {
		l.runInbox()
	}
	in.interrupted = true
	in.mu.Lock()
	in.posts, in.newPosts = in.newPosts, in.posts
	in.jobs, in.newJobs = in.newJobs, in.jobs
	in.mu.Unlock()

	l.runInbox()
	l.runAsyncs(&l.asyncs)
	l.runAsyncs(&l.late)
	in.interrupted = false
	if l.base.Err() != nil {
		l.Stop()
	}
}

func (l *Loop) runInbox() {
	in := &l.inbox
	in.delivered = in.jobs.len() + in.posts.len()
	l.meter.Moved(in.delivered)
	for !in.jobs.empty() {
		in.jobs.pop().deliver()
	}
	for !in.posts.empty() {
		p := in.posts.pop()
		l.meter.Call(record.Post, meter.PC(p.fn), p.ctx)
		p.fn()
	}
}

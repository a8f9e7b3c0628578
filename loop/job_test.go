package loop_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

func nop() error { return nil }

// occupy holds n of the pool's threads until release is called.
func (r *rig) occupy(n int) (release func()) {
	gate := make(chan struct{})
	for range n {
		must(r.l.Work(background, func() error { <-gate; return nil }, nil))
	}
	release = sync.OnceFunc(func() { close(gate) })
	r.Cleanup(release)
	r.await("the threads to be held", func() bool { return r.l.Snapshot().Pool.Busy == n })
	return release
}

// offline returns a resolver that knows only the hosts file. Each of its queries calls asked, and fails.
func offline(asked func()) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		asked()
		return nil, errors.New("offline")
	}}
}

func TestEveryJobGetsOneCallback(t *testing.T) {
	each(t, func(r *rig) {
		results := make([]int, 5000)
		for i := range results {
			job := must(r.l.Work(background, func() error { results[i]++; return io.EOF }, func(err error) {
				switch err {
				case io.EOF:
					results[i]++
				case loop.ErrCanceled:
					results[i] += 2
				}
			}))
			if i%3 == 0 {
				job.Cancel()
			}
		}
		r.run()
		for i, result := range results {
			if result != 2 {
				r.Fatalf("job %d: %d", i, result)
			}
		}
	})
}

func TestBriefJobsDoNotWaitForLongOnes(t *testing.T) {
	each(t, func(r *rig) {
		gate, left := make(chan struct{}), 5000
		var next func(error)
		next = func(error) {
			switch left--; {
			case left >= 64:
				must(r.l.Work(background, nop, next))
			case left == 0: // the last brief job, with only long ones in flight
				close(gate)
			default:
				must(r.l.Work(background, func() error { <-gate; return nil }, nil))
			}
		}
		for range 64 {
			must(r.l.Work(background, nop, next))
		}
		r.run()
		r.equal("brief jobs left", left, 0)
	})
}

func TestOnlyAQueuedJobCanBeCancelled(t *testing.T) {
	t.Setenv("UV_THREADPOOL_SIZE", " 1\n")
	r := newRig(t, loop.Config{})
	gate, begun := make(chan struct{}), make(chan struct{})
	running := must(r.l.Work(background, func() error { close(begun); <-gate; return nil }, r.result("running")))
	<-begun
	ctx, cancel := context.WithCancel(background)
	must(r.l.Work(ctx, func() error { panic("ran") }, r.result("expired")))
	queued := must(r.l.Work(background, func() error { panic("ran") }, r.result("queued")))
	cancel()
	r.note(running.Cancel(), queued.Cancel(), queued.Cancel())
	close(gate)
	r.run()
	r.saw("false true false, queued: context canceled, running, expired: context canceled")
}

func TestPoolSize(t *testing.T) {
	for text, want := range map[string]int{"": 4, "0": 1, "7": 7, "99999": 1024} {
		t.Run(text, func(t *testing.T) {
			t.Setenv("UV_THREADPOOL_SIZE", text)
			r := newRig(t, loop.Config{})
			r.occupy(min(want, 8))
			r.equal("threads", r.l.Snapshot().Pool.Threads, want)
		})
	}
	t.Setenv("UV_THREADPOOL_SIZE", "many")
	if _, err := loop.New(loop.Config{}); err == nil || err.Error() != `new loop: UV_THREADPOOL_SIZE is "many", not a number of threads` {
		t.Errorf("got %v", err)
	}
}

func TestLookupsHoldHalfOfTheThreads(t *testing.T) {
	t.Setenv("UV_THREADPOOL_SIZE", "5")
	gate := make(chan struct{})
	r := newRig(t, loop.Config{Resolver: offline(func() { <-gate })})
	notices, failed := r.l.Subscribe(64), 0
	for _, host := range []string{"a.test.", "b.test.", "c.test.", "d.test.", "e.test."} {
		must(r.l.LookupHost(background, host, func(_ []netip.Addr, err error) {
			if err != nil {
				failed++
			}
		}))
	}
	r.await("three lookups to run", func() bool { return r.l.Snapshot().Pool.Busy == 3 })
	must(r.l.Work(background, nop, func(error) { r.l.Stop() }))
	r.run()
	r.equal("queued", r.l.Snapshot().Pool.Queued, 2)
	e := r.event(notices, instrument.PoolStarved, instrument.Ongoing)
	close(gate)
	r.equal("held by", e.HeldBy, instrument.JobDNS)
	r.equal("capped", e.LookupsCapped, true)
	r.run()
	r.equal("lookups failed", failed, 5)
}

func TestCloseCancelsQueuedJobsAndWaitsForRunningOnes(t *testing.T) {
	r := newRig(t, loop.Config{})
	release := r.occupy(4)
	must(r.l.Work(background, nop, func(err error) { r.result("queued")(err); release() }))
	check(r.l.Close())
	r.saw("queued: context canceled")
	r.equal("requests", r.l.Snapshot().Requests, map[string]int{})
}

func TestJobThatEndsItsGoroutine(t *testing.T) {
	t.Setenv("UV_THREADPOOL_SIZE", "1")
	r := newRig(t, loop.Config{})
	must(r.l.Work(background, func() error { runtime.Goexit(); return nil }, r.result("first")))
	must(r.l.Work(background, nop, r.result("second")))
	r.run()
	r.saw("first: the job ended its goroutine, second")
}

func TestFileOperations(t *testing.T) {
	t.Setenv("UV_THREADPOOL_SIZE", "1") // so they run in order
	r := newRig(t, loop.Config{})
	l, dir := r.l, filepath.Join(t.TempDir(), "d")
	a, b, text := filepath.Join(dir, "a"), filepath.Join(dir, "b"), []byte("hello world")
	must(l.Mkdir(background, dir, 0o700, check))
	must(l.WriteFile(background, a, text, 0o600, check))
	clear(text)
	must(l.Rename(background, a, b, check))
	must(l.Stat(background, a, func(_ fs.FileInfo, err error) { r.result("stat")(err) }))
	must(l.OpenFile(background, b, os.O_RDWR, 0, func(f *os.File, err error) {
		check(err)
		word := []byte("there")
		must(l.WriteAt(background, f, word, 6, func(n int, err error) { r.note(n, err) }))
		clear(word)
		must(l.Sync(background, f, check))
		must(l.ReadAt(background, f, text, 6, func(n int, err error) { r.result(string(text[:n]))(err) }))
		must(l.CloseFile(background, f, check))
		must(l.ReadFile(background, b, func(data []byte, err error) { r.result(string(data))(err) }))
		must(l.ReadDir(background, dir, func(entries []fs.DirEntry, err error) { r.note(entries, err) }))
		must(l.Remove(background, b, r.result("removed")))
	}))
	r.run()
	r.saw("stat: no such file or directory, 5 <nil>, there: EOF, hello there, [- b] <nil>, removed")
}

func TestLookupsAndRandomBytes(t *testing.T) {
	r := newRig(t, loop.Config{Resolver: offline(func() {})})
	var a, b [32]byte
	must(r.l.Random(background, a[:], check))
	must(r.l.Random(background, b[:], check))
	must(r.l.LookupHost(background, "localhost", func(addrs []netip.Addr, err error) { r.note(err == nil && addrs[0].IsLoopback()) }))
	must(r.l.LookupAddr(background, loopback.Addr(), func(names []string, err error) { r.note(err == nil && len(names) > 0) }))
	r.run()
	r.saw("true, true")
	r.equal("the same bytes twice", bytes.Equal(a[:], b[:]), false)
}

package decode

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
)

// The pool's two queues.
const (
	Others = iota
	Lookups
	Queues
)

// Limits on what is believed of a pool.
const (
	maxThreads = 1024
	// MaxDepth is how many jobs of a queue are counted.
	MaxDepth = 1 << 16
)

// PoolState is the thread pool's variables at one moment. They are read without libuv's lock.
type PoolState struct {
	// Threads is zero until the pool is first used.
	Threads, Idle  int
	RunningLookups int
	// Head is the job that is next in each queue, or zero. Tail is then the link at its other end.
	Head, Tail [Queues]uint64
	// Digest stays the same while no job comes or goes.
	Digest uint64
}

// LookupCap returns how many threads lookups may hold.
func (s *PoolState) LookupCap() int { return (s.Threads + 1) / 2 }

// Depth returns how many of so many queued jobs have no thread on its way to them.
func (s *PoolState) Depth(others, lookups int) int {
	served := min(others, s.Idle)
	return others + lookups - served - max(min(lookups, s.Idle-served, s.LookupCap()-s.RunningLookups), 0)
}

// QueueVisible reports whether the build shows where the pool's variables are.
func (b *Build) QueueVisible() bool { return b.pool != nil && b.pool.variables != nil }

var digestSeed = maphash.MakeSeed()

// ReadPool reads the pool's variables, in one syscall. It needs [Build.QueueVisible].
func (l *Library) ReadPool() (PoolState, error) {
	v, bias := l.pool.variables, l.module.Bias
	start, size := v.span()
	raw := make([]byte, size)
	if _, err := l.memory.ReadAt(raw, int64(bias+start)); err != nil {
		return PoolState{}, fmt.Errorf("read the pool: %w", err)
	}
	number := func(address uint64) int { return int(le.Uint32(raw[address-start:])) }
	pointer := func(address uint64) uint64 { return le.Uint64(raw[address-start:]) }

	s := PoolState{Threads: number(v.threads), Idle: number(v.idle), RunningLookups: number(v.slowRunning), Digest: maphash.Bytes(digestSeed, raw)}
	if s.Threads > maxThreads || s.Idle > s.Threads {
		return PoolState{}, errors.New("read the pool: its variables make no sense")
	}
	for i, queue := range [Queues]uint64{v.queue, v.slowQueue} {
		head := pointer(queue)
		if head == bias+v.slowTurn {
			head = pointer(v.slowTurn)
		}
		if head != 0 && head != bias+queue && head != bias+v.slowTurn {
			s.Head[i], s.Tail[i] = head-jobLink, pointer(queue+8)
		}
	}
	return s, nil
}

// ReadQueue returns the jobs in a queue, oldest first, at a syscall each. It walks from the tail,
// and so meets the workers coming the other way: a job that is taken meanwhile ends the walk.
// Of a queue deeper than [MaxDepth] it returns the newest.
func (l *Library) ReadQueue(s *PoolState, queue int) (jobs []uint64) {
	v, bias := l.pool.variables, l.module.Bias
	end := bias + [Queues]uint64{v.queue, v.slowQueue}[queue]
	var links [16]byte
	seen := map[uint64]bool{}
	for at, from, steps := s.Tail[queue], uint64(0), 0; at != end && at != 0 && steps < MaxDepth; steps++ {
		if _, err := l.memory.ReadAt(links[:], int64(at)); err != nil || from != 0 && le.Uint64(links[:]) != from {
			break
		}
		if at != bias+v.slowTurn {
			jobs = append(jobs, at-jobLink)
		}
		seen[at] = true
		at, from = le.Uint64(links[8:]), at
		if seen[at] {
			return nil // the jobs have left for another list, or come round again
		}
	}
	slices.Reverse(jobs)
	return jobs
}

package libuv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/loopscope/loopscope/probes"
)

func TestQueueTrackerKnowsWhenEachJobWasFirstSeen(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var l queueTracker
	var queue []uint64
	firstSeen, last := map[uint64]probes.Time{}, uint64(0)
	for now := probes.Time(1); now < 2000; now++ {
		queue = queue[random.IntN(min(len(queue), 3)+1):]
		if len(queue) > 0 && random.IntN(4) == 0 { // one is cancelled
			i := random.IntN(len(queue))
			queue = slices.Delete(queue, i, i+1)
		}
		for range random.IntN(5) {
			last++
			queue, firstSeen[last] = append(queue, last), now
		}
		head := append(slices.Clone(queue), 0)[0]
		l.advance(head, now)
		l.merge(queue, last, now)
		if since, _ := l.oldest(); since != firstSeen[head] || l.depth(last) != len(queue) {
			t.Fatalf("at %d: the head is from %d, want %d; %d wait, want %d", now, since, firstSeen[head], len(l.jobs), len(queue))
		}
	}
}

// A fast pool with sixteen requests in flight shows the same addresses at every look.
func TestReusedAddressesAreNoWait(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var l queueTracker
	var ring []uint64
	for job := range uint64(16) {
		ring = append(ring, job+1)
	}
	for now := probes.Time(1); now < 20000; now++ {
		turn := random.IntN(len(ring))
		ring = slices.Concat(ring[turn:], ring[:turn])
		l.advance(ring[0], now)
		l.merge(ring[:12], ring[11], now)
		if _, stayed := l.oldest(); stayed >= sureLooks {
			t.Fatalf("at %d a job is taken to have stayed for %d looks", now, stayed)
		}
	}
}

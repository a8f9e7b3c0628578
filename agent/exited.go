package agent

import (
	"slices"
	"sync"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
)

// An exited loop stays listed for this long, unless so many exit after it.
const (
	exitedFor  = 90 * time.Second // longer than Prometheus takes between two scrapes
	mostExited = 500
)

// exitedLoops holds the last snapshots of the loops that have ended. It is safe for concurrent use.
type exitedLoops struct {
	feed *episode.Feed

	mu    sync.Mutex
	loops []*instrument.Snapshot // oldest first
}

// retire announces a loop's last snapshot, and keeps it listed for a while.
func (x *exitedLoops) retire(last *instrument.Snapshot) {
	last.Liveness, last.Recent, last.Open = instrument.LiveExited, 0, 0
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loops = append(slices.Delete(x.loops, 0, max(len(x.loops)+1-mostExited, 0)), last)
	x.feed.End(last)
}

// addTo returns the live loops and the exited ones. A loop that has exited since it was read is listed once.
func (x *exitedLoops) addTo(live []*instrument.Snapshot) []*instrument.Snapshot {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loops = slices.DeleteFunc(x.loops, func(s *instrument.Snapshot) bool { return time.Since(s.Time) > exitedFor })
	exited := map[string]bool{}
	for _, s := range x.loops {
		exited[s.Loop] = true
	}
	return append(slices.DeleteFunc(live, func(s *instrument.Snapshot) bool { return exited[s.Loop] }), x.loops...)
}

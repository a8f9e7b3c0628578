package otelloop

import (
	"maps"
	"slices"
	"sync"

	"github.com/loopscope/loopscope/instrument"
)

// peaks holds the highest that each provisional total has been. A receiver takes the least fall
// for a restart and counts the whole total again, so a total that a source has revised stays
// level until it has caught up. The zero value is ready.
type peaks struct {
	mu     sync.Mutex
	byLoop map[string][]point
}

// hold raises a loop's provisional points to their peaks, in place.
func (k *peaks) hold(loop string, points []point) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byLoop == nil {
		k.byLoop = map[string][]point{}
	}
	held := k.byLoop[loop]
	for i := range points {
		p := &points[i]
		if !p.metric.provisional {
			continue
		}
		if j := slices.IndexFunc(held, p.sameSeries); j >= 0 {
			p.raise(&held[j])
			held[j] = *p
		} else {
			held = append(held, *p)
		}
	}
	k.byLoop[loop] = held
}

// keep forgets all loops but these.
func (k *peaks) keep(loops []*instrument.Snapshot) {
	listed := make(map[string]bool, len(loops))
	for _, s := range loops {
		listed[s.Loop] = true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.byLoop, func(loop string, _ []point) bool { return !listed[loop] })
}

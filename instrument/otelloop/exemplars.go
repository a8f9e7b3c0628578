package otelloop

import (
	"slices"
	"sync"
)

const (
	maxExemplars     = 4096
	exemplarsPerLoop = 4
)

// exemplars holds the latest stalls that have spans. The zero value is ready.
type exemplars struct {
	mu     sync.Mutex
	byLoop map[string][]exemplar
	// loops holds the keys of byLoop, oldest first.
	loops []string
}

func (x *exemplars) add(e exemplar) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byLoop == nil {
		x.byLoop = map[string][]exemplar{}
	}
	held, known := x.byLoop[e.loop]
	if !known {
		if x.loops = append(x.loops, e.loop); len(x.loops) > maxExemplars/exemplarsPerLoop {
			delete(x.byLoop, x.loops[0])
			x.loops = x.loops[1:]
		}
	}
	x.byLoop[e.loop] = slices.Concat(held[max(len(held)-exemplarsPerLoop+1, 0):], []exemplar{e})
}

// of returns a loop's exemplars, oldest first. The slice must not be changed.
func (x *exemplars) of(loop string) []exemplar {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byLoop[loop]
}

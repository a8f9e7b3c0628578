package blame

import "time"

// Overload takes at least fewestForOverload looks to tell, and is judged by the last recentLooks.
const fewestForOverload, recentLooks = 5, 64

// callbacks holds which callback each recent look found running.
type callbacks struct {
	looks []look
	scale scale
}

type look struct {
	callback uint64
	weight   time.Duration
}

// Running notes which callback was running, by a value that stays the same during one callback
// and mostly differs between two. It needs no stack, so it may be called more often than Add.
func (p *Profile) Running(callback uint64, at time.Time) {
	c := &p.callbacks
	c.looks = append(c.looks[max(len(c.looks)+1-recentLooks, 0):], look{callback, c.scale.weigh(at)})
}

// many reports whether, three looks in four, standing for as much of the time, each found a callback
// that none had before.
func (c *callbacks) many() bool {
	var fresh, whole time.Duration
	seen := map[uint64]bool{}
	for _, l := range c.looks {
		if !seen[l.callback] {
			fresh += l.weight
		}
		seen[l.callback], whole = true, whole+l.weight
	}
	return len(c.looks) >= fewestForOverload && 4*len(seen) >= 3*len(c.looks) && 4*fresh >= 3*whole
}

package loop

import "time"

// arity is the number of children of a node. Four halve a binary heap's depth, and with it the
// cache misses of a large one.
const arity = 4

// timerHeap orders the active timers. Keys are kept in the array, so comparing follows no pointer.
type timerHeap struct {
	entries []timerEntry
	starts  uint64
}

type timerEntry struct {
	deadline time.Duration
	start    uint64
	timer    *Timer
}

func (e *timerEntry) before(other *timerEntry) bool {
	return e.deadline < other.deadline || e.deadline == other.deadline && e.start < other.start
}

func (h *timerHeap) earliest() time.Duration { return h.entries[0].deadline }

// schedule puts t in its place, after the timers that have the same deadline.
func (h *timerHeap) schedule(t *Timer) {
	h.starts++
	slot := t.slot
	if slot < 0 {
		slot = len(h.entries)
		h.entries = append(h.entries, timerEntry{})
	}
	h.settle(slot, timerEntry{t.deadline, h.starts, t})
}

func (h *timerHeap) remove(slot int) {
	last := len(h.entries) - 1
	moved := h.entries[last]
	h.entries[last], h.entries = timerEntry{}, h.entries[:last]
	if slot < last {
		h.settle(slot, moved)
	}
}

// settle fills the hole at slot, moving it up or down to where e belongs.
func (h *timerHeap) settle(slot int, e timerEntry) {
	entries := h.entries
	for slot > 0 {
		parent := (slot - 1) / arity
		if !e.before(&entries[parent]) {
			break
		}
		h.put(slot, entries[parent])
		slot = parent
	}
	for first := slot*arity + 1; first < len(entries); first = slot*arity + 1 {
		least := first
		for child := first + 1; child < min(first+arity, len(entries)); child++ {
			if entries[child].before(&entries[least]) {
				least = child
			}
		}
		if !entries[least].before(&e) {
			break
		}
		h.put(slot, entries[least])
		slot = least
	}
	h.put(slot, e)
}

func (h *timerHeap) put(slot int, e timerEntry) {
	h.entries[slot] = e
	e.timer.slot = slot
}

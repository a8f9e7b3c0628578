package loop

import "github.com/loopscope/loopscope/loop/internal/ring"

// The loop takes each piece of work out of one of these before it runs the callback, so that
// after a panic the rest is still there for the next Run.

// keepCapacity is the most elements that a queue keeps room for once its backlogs have become short.
const keepCapacity = 1 << 14

// queue is a first-in, first-out queue that reuses its memory. The zero value is empty.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int    { return len(q.items) - q.head }
func (q *queue[T]) empty() bool { return q.head == len(q.items) }

// all returns the elements, valid until the queue changes.
func (q *queue[T]) all() []T { return q.items[q.head:] }

func (q *queue[T]) push(item T) {
	if len(q.items) == cap(q.items) {
		q.makeRoom()
	}
	q.items = append(q.items, item)
}

// makeRoom doubles the queue where append would add a quarter, and copy a backlog five times over.
func (q *queue[T]) makeRoom() {
	if q.head > len(q.items)/2 {
		n := copy(q.items, q.all())
		clear(q.items[n:])
		q.items = q.items[:n]
	} else {
		q.items = append(make([]T, 0, max(2*len(q.items), 1)), q.all()...)
	}
	q.head = 0
}

func (q *queue[T]) pop() T {
	var item T
	item, q.items[q.head] = q.items[q.head], item
	if q.head++; q.empty() {
		if cap(q.items) > keepCapacity && q.head < keepCapacity/256 {
			q.items = nil
		}
		q.items, q.head = q.items[:0], 0
	}
	return item
}

// pass is a list of handles that are visited in turn while their callbacks change it. One that
// is added during a pass waits for the next, and one that is removed is skipped.
type pass[T any] struct {
	list, unvisited ring.List[T]
}

func (p *pass[T]) empty() bool { return p.list.Empty() && p.unvisited.Empty() }

// begin starts a pass. The caller takes each handle from unvisited, and pushes it back on list.
func (p *pass[T]) begin() { p.unvisited.Take(&p.list) }

func (p *pass[T]) all(yield func(*T) bool) {
	for _, list := range [...]*ring.List[T]{&p.list, &p.unvisited} {
		for h := range list.All {
			if !yield(h) {
				return
			}
		}
	}
}

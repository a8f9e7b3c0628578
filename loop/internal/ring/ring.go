// Package ring is a doubly linked list whose links live in its elements, so it never allocates.
package ring

// Link is an element's place in a list. Set Owner before use.
type Link[T any] struct {
	prev, next *Link[T]
	Owner      *T
}

// Linked reports whether the link is in a list.
func (k *Link[T]) Linked() bool { return k.next != nil }

// Remove takes the link out of whichever list holds it, if any does.
func (k *Link[T]) Remove() {
	if k.next != nil {
		k.prev.next, k.next.prev = k.next, k.prev
		k.prev, k.next = nil, nil
	}
}

// List is a list of links. The zero value is empty; it must not be copied after use.
type List[T any] struct{ root Link[T] }

// Front returns the first element, or nil.
func (l *List[T]) Front() *T {
	if l.root.next == nil {
		return nil
	}
	return l.root.next.Owner
}

// Empty reports whether the list has no element.
func (l *List[T]) Empty() bool { return l.Front() == nil }

// PushFront moves k to the front.
func (l *List[T]) PushFront(k *Link[T]) {
	k.Remove()
	l.head().append(k)
}

// PushBack moves k to the back.
func (l *List[T]) PushBack(k *Link[T]) {
	k.Remove()
	l.head().prev.append(k)
}

// Take moves all of other's elements to the back.
func (l *List[T]) Take(other *List[T]) {
	if other.Empty() {
		return
	}
	root, first, last := l.head(), other.root.next, other.root.prev
	root.prev.next, first.prev = first, root.prev
	root.prev, last.next = last, root
	other.root.prev, other.root.next = &other.root, &other.root
}

// All yields the elements in order. The list must not change meanwhile.
func (l *List[T]) All(yield func(*T) bool) {
	for k := l.head().next; k != &l.root && yield(k.Owner); {
		k = k.next
	}
}

func (l *List[T]) head() *Link[T] {
	if l.root.next == nil {
		l.root.prev, l.root.next = &l.root, &l.root
	}
	return &l.root
}

func (k *Link[T]) append(next *Link[T]) {
	next.prev, next.next = k, k.next
	k.next.prev, k.next = next, next
}

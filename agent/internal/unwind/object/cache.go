package object

import (
	"container/list"
	"reflect"
	"sync"
	"sync/atomic"
	"unique"
)

const (
	// budget bounds the bytes of the tables of all files. Past it, those used longest ago are dropped.
	budget = 40 << 20
	// The tables of one file need each other. Up to fileBudget in all, loading one does not drop
	// another that is over spareOver.
	fileBudget = 96 << 20
	spareOver  = 64 << 10
	// entrySize is the bytes that the cache itself needs for a table.
	entrySize = 320
)

// Cache shares what has been read from files among processes, by build id. Its tables hold no file,
// so they can outlive every process that used them. The zero value is ready for concurrent use.
type Cache struct {
	mu      sync.Mutex
	entries map[key]*entry
	// recent lists the loaded entries, the one used last first, and size adds up their bytes.
	recent list.List
	size   int

	stopped atomic.Bool
}

// key names one thing that is known of a file's contents: a kind of table, for an address or an
// offset where there are many of the kind.
type key struct {
	// owner is the contents of the files that share it, or the one private File that has it.
	owner  any
	kind   any
	number uint64
}

type entry struct {
	key
	// settled is closed once the rest will no longer change. place is nil until then.
	settled chan struct{}
	value   any
	err     error
	size    int
	place   *list.Element
}

// Open takes over source, a file that a process has installed as name. open opens other files as
// the process sees them. The File must be closed when the process ends.
func (c *Cache) Open(source Source, name string, allowance *Allowance, open func(string) (Source, error)) (*File, error) {
	f, err := parse(source, c, allowance)
	if err != nil {
		_ = source.Close() // only read
		return nil, err
	}
	f.debug = f.findDebug(name, open)
	if f.debug != nil {
		f.contents = unique.Make(f.contents.Value() + "+" + f.debug.contents.Value())
	}
	return f, nil
}

// Stop ends all work on the tables of its files, for good. Each file must still be closed.
func (c *Cache) Stop() { c.stopped.Store(true) }

// cached returns a table of a file, and loads it if no file of the same contents has. load also
// gives the table's size in bytes. An error is kept like a table, unless it may not happen again.
// With [ErrAllowance], the table is the zero value.
func cached[T any](f *File, kind any, number uint64, load func() (T, int, error)) (T, error) {
	c, k := f.cache, key{f.owner(), kind, number}
	e, shared := c.claim(k)
	if shared {
		return e.value.(T), e.err
	}
	defer c.settle(e)
	if err := f.allowance.Err(); err != nil {
		f.mishaps.Add(1)
		return *new(T), err
	}
	mishaps := f.mishaps.Load()
	table, size, err := load()
	if !f.unchanged() {
		f.private.Store(true)
	}
	if f.mishaps.Load() == mishaps && f.owner() == k.owner {
		e.value, e.err, e.size = table, err, entrySize+size
	}
	return table, err
}

func (f *File) owner() any {
	if f.private.Load() {
		return f
	}
	return f.contents
}

// claim returns a shared entry, or a new one that the caller must load and settle. If another is
// loading the entry, it waits for that first.
func (c *Cache) claim(k key) (e *entry, shared bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e = c.entries[k]; e != nil && e.place == nil; e = c.entries[k] {
		c.mu.Unlock()
		<-e.settled
		c.mu.Lock()
	}
	if e != nil {
		c.recent.MoveToFront(e.place)
		return e, true
	}
	if c.entries == nil {
		c.entries = map[key]*entry{}
	}
	e = &entry{key: k, settled: make(chan struct{})}
	c.entries[k] = e
	return e, false
}

// settle shares a claimed entry if it has been given a size, and drops it otherwise.
func (c *Cache) settle(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.settled)
	if e.size == 0 {
		delete(c.entries, e.key)
		return
	}
	e.place = c.recent.PushFront(e)
	c.size += e.size
	for place := c.recent.Back(); c.size > budget && place != e.place; {
		old := place.Value.(*entry)
		place = place.Prev()
		if old.owner == e.owner && old.size > spareOver && c.size <= fileBudget {
			continue
		}
		c.recent.Remove(old.place)
		c.size -= old.size
		delete(c.entries, old.key)
	}
}

// Derive returns what compute makes of a file, and shares it among all files of the same contents.
// There is one result for each type T. It must be small, and must not hold the file.
func Derive[T any](f *File, compute func() T) T {
	const assumedSize = 16 << 10
	result, err := cached(f, reflect.TypeFor[T](), 0, func() (T, int, error) { return compute(), assumedSize, nil })
	if err != nil {
		return compute() // from the tables that are loaded already
	}
	return result
}

package sourcemap

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

const (
	// maxFile bounds the size of a map's file, and of its script's.
	maxFile = 256 << 20
	// A process may have readBurst bytes of scripts and maps read at once, and then readRate a second.
	readBurst, readRate = 512 << 20, 2 << 20
	// The memory of the maps that one process has loaded, and of all. Each counts entrySize at least.
	processMemory, totalMemory, entrySize = 32 << 20, 48 << 20, 16 << 10
	// A map makes way for another only if it has not been used for idleTime. So maps that do not
	// fit together are not read again and again.
	idleTime = 15 * time.Second

	// patience is how long a map is waited for. It is less than the time for which the last report
	// of a stall waits for a sample.
	patience = 800 * time.Millisecond
	// A map that failed is tried again after retryFactor times as long as that took, and minRetry at least.
	retryFactor, minRetry = 100, time.Second
	maxFailures           = 256
)

var (
	errLoading       = errors.New("it is still being read")
	errReadBudget    = fmt.Errorf("the process's scripts and maps are over the limit of %d MiB read, and then %d MiB a second", readBurst>>20, readRate>>20)
	errProcessMemory = fmt.Errorf("the process's maps are over the limit of %d MiB of memory", processMemory>>20)
	errTotalMemory   = fmt.Errorf("the maps in use are over the limit of %d MiB of memory for all processes", totalMemory>>20)
)

// Cache keeps the maps of all processes, so that copies of a service share them. Its zero value
// is empty. It is safe for concurrent use, and so are its loaders.
type Cache struct {
	mu sync.Mutex
	// entries holds the maps that are loaded or loading, and size is their memory.
	entries map[scriptKey]*Entry
	size    int
}

type scriptKey struct {
	file string
	sum  Checksum
}

// Entry is a map that has been asked for.
type Entry struct {
	// ready is closed once result, or err and retry, are set.
	ready     chan struct{}
	requested time.Time
	result    *Map
	err       error
	retry     time.Time

	// owner is charged with size. The cache's lock guards these, and used.
	owner *Loader
	size  int
	used  time.Time
}

// Loader loads the maps of one process, within that process's limits.
type Loader struct {
	cache *Cache
	open  func(name string) (*os.File, error)
	reads *rate.Limiter
	// failures are not shared, since another process may see other files.
	failures *lru.Cache[scriptKey, *Entry]
	// reading lets one map load at a time, so that a hung mount holds one thread.
	reading sync.Mutex
	// size is the memory of its entries, and is guarded by the cache's lock.
	size int
}

// Loader returns a loader for a process. open opens a file as that process sees it.
func (c *Cache) Loader(open func(name string) (*os.File, error)) *Loader {
	failures, _ := lru.New[scriptKey, *Entry](maxFailures) // fails only for a size below 1
	return &Loader{cache: c, open: open, reads: rate.NewLimiter(readRate, readBurst), failures: failures}
}

// Spend counts bytes that are about to be read for the process, or refuses them.
func (l *Loader) Spend(size int) error {
	if !l.reads.AllowN(time.Now(), size) {
		return errReadBudget
	}
	return nil
}

// Request returns the entry of a script's map, and starts to load it if need be. It does not wait.
func (l *Loader) Request(s Script) *Entry {
	key := scriptKey{s.File, s.Sum}
	e, isNew := l.entry(key)
	if isNew {
		go l.load(key, e, l.reader(s))
	}
	return e
}

// entry finds or makes an entry. A new one is the caller's to load.
func (l *Loader) entry(key scriptKey) (e *Entry, isNew bool) {
	c, now := l.cache, time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries[key]; ok {
		e.used = now
		return e, false
	}
	failed, hasFailed := l.failures.Get(key)
	if hasFailed && now.Before(failed.retry) {
		return failed, false
	}
	e = &Entry{ready: make(chan struct{}), requested: now, owner: l, used: now}
	if e.err = c.reserve(e, entrySize); e.err != nil {
		close(e.ready)
		return e, false
	}
	if c.entries == nil {
		c.entries = map[scriptKey]*Entry{}
	}
	c.entries[key] = e
	return e, true
}

func (l *Loader) load(key scriptKey, e *Entry, read func(reserve func(int) error) (*Map, error)) {
	c := l.cache
	l.reading.Lock()
	start := time.Now()
	result, err := read(func(size int) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.reserve(e, size)
	})
	l.reading.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.ready)
	if err == nil {
		e.result = result
		return
	}
	e.err, e.retry = err, time.Now().Add(max(retryFactor*time.Since(start), minRetry))
	c.remove(key)
	l.failures.Add(key, e)
}

// Wait returns the map, or why it cannot be used, to a sample that began at a given time. A map
// that is slow to load holds up only the samples that come soon after its first request.
func (e *Entry) Wait(began time.Time) (*Map, error) {
	select {
	case <-e.ready:
	case <-time.After(patience - max(time.Since(began), time.Since(e.requested))):
	}
	select {
	case <-e.ready:
		return e.result, e.err
	default:
		return nil, errLoading
	}
}

// reserve charges memory to an entry, dropping idle maps to make room. The lock must be held.
func (c *Cache) reserve(e *Entry, size int) error {
	for e.owner.size+size > processMemory {
		key, ok := c.idlest(e.owner)
		if !ok {
			return errProcessMemory
		}
		c.remove(key)
	}
	for c.size+size > totalMemory {
		key, ok := c.idlest(nil)
		if !ok {
			return errTotalMemory
		}
		c.remove(key)
	}
	e.size += size
	e.owner.size += size
	c.size += size
	return nil
}

// idlest finds the idle map that was used longest ago, among an owner's or, for nil, among all.
func (c *Cache) idlest(owner *Loader) (found scriptKey, ok bool) {
	oldest := time.Now().Add(-idleTime)
	for key, e := range c.entries {
		if owner != nil && e.owner != owner {
			continue
		}
		if e.result != nil && e.used.Before(oldest) {
			found, ok, oldest = key, true, e.used
		}
	}
	return found, ok
}

func (c *Cache) remove(key scriptKey) {
	e := c.entries[key]
	e.owner.size -= e.size
	c.size -= e.size
	delete(c.entries, key)
}

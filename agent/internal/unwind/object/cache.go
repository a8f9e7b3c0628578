package object

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A file that no process uses is kept for a short while, for the next process of its kind.
const (
	maxIdle = 32
	idleFor = 30 * time.Second
)

// budget bounds the tables of all files. Past it, those used longest ago are unloaded.
const budget = 40 << 20

// Cache shares files between processes by build id. The zero value is ready for concurrent use.
type Cache struct {
	mu    sync.Mutex
	byKey map[string]*shared
	held  map[*File]*shared
	idle  []*shared // oldest first
}

type shared struct {
	*File
	key      string
	modified time.Time
	users    int
	expiry   *time.Timer
}

// Acquire takes over source, a file installed as name, and returns it or a file with the same
// contents. open opens other files as the process sees them. The result must be released.
func (c *Cache) Acquire(source Source, name string, open func(string) (Source, error)) (*File, error) {
	file, err := Parse(source)
	if err != nil {
		_ = source.Close() // only read
		return nil, err
	}
	fresh := &shared{File: file, key: identify(file), modified: modified(source)}
	if found := c.use(fresh, false); found != nil {
		_ = file.Close() // only read
		return found, nil
	}
	file.findDebug(name, open)
	file.grown = func() { go c.trim(budget) } // apart, since the file holds its own locks
	found := c.use(fresh, true)
	if found != file {
		_ = file.Close() // only read
	}
	return found, nil
}

// trim unloads tables until they fit, but never those of the file used last.
func (c *Cache) trim(room int64) {
	const siteSize = 512
	c.mu.Lock()
	defer c.mu.Unlock()
	used := map[*File]int64{}
	for file := range c.held {
		used[file] = file.used.Load()
	}
	for i, file := range slices.SortedFunc(maps.Keys(used), func(a, b *File) int { return cmp.Compare(used[b], used[a]) }) {
		weight := file.weight.Load() + int64(siteSize*file.sites.Len())
		if room -= weight; room < 0 && i > 0 && weight > 0 {
			file.unload()
		}
	}
}

// identify tells a stripped file from its original, which has the same build id, by its size.
// The owner counts too, so that one user's forged copy cannot put its names on another's frames.
func identify(file *File) string {
	disk, ok := file.source.(*os.File)
	if !ok {
		return file.BuildID
	}
	info, err := disk.Stat()
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	if file.BuildID != "" {
		return fmt.Sprint(file.BuildID, "/", info.Size(), "/", stat.Uid)
	}
	return fmt.Sprint(stat.Dev, "/", stat.Ino)
}

func modified(source Source) time.Time {
	if disk, ok := source.(*os.File); ok {
		if info, err := disk.Stat(); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// use returns the known file like fresh, unless that has been overwritten since it was read.
func (c *Cache) use(fresh *shared, add bool) *File {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.byKey[fresh.key]
	if s == nil || s.key == "" || !modified(s.source).Equal(s.modified) {
		if !add {
			return nil
		}
		if c.byKey == nil {
			c.byKey, c.held = map[string]*shared{}, map[*File]*shared{}
		}
		s = fresh
		c.byKey[s.key], c.held[s.File] = s, s
	}
	s.users++
	c.wake(s)
	return s.File
}

func (c *Cache) wake(s *shared) {
	if i := slices.Index(c.idle, s); i >= 0 {
		s.expiry.Stop()
		c.idle = slices.Delete(c.idle, i, i+1)
	}
}

// Release gives back a file from Acquire.
func (c *Cache) Release(file *File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.held[file]
	if s == nil {
		return
	}
	if s.users--; s.users > 0 {
		return
	}
	s.expiry = time.AfterFunc(idleFor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if slices.Contains(c.idle, s) {
			c.drop(s)
		}
	})
	if c.idle = append(c.idle, s); len(c.idle) > maxIdle {
		c.drop(c.idle[0])
	}
}

func (c *Cache) drop(s *shared) {
	c.wake(s)
	if c.byKey[s.key] == s {
		delete(c.byKey, s.key)
	}
	delete(c.held, s.File)
	_ = s.Close() // only read
}

// Close closes every file, in use or not.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.held {
		c.drop(s)
	}
}

package v8

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/go-sourcemap/sourcemap"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxMapFile, maxInlineMap = 16 << 20, 4 << 20
	// mapsBudget bounds the memory of all kept maps, in which a mapping takes mappingSize.
	mapsBudget, mappingSize = 20 << 20, 24
	maxMaps                 = 1024
	// mapPatience is how long a sample waits for a map. Later samples use it when it is ready.
	mapPatience = 10 * time.Millisecond
)

// SourceMaps keeps the source maps of all processes, so that copies of a service share them.
type SourceMaps struct {
	mu      sync.Mutex
	kept    *lru.Cache[mapKey, *pendingMap]
	weight  int
	loading sync.Mutex // one at a time bounds the memory
}

type mapKey struct {
	file string
	sum  uint64
}

type pendingMap struct {
	ready    chan struct{}
	deadline time.Time
	result   *sourceMap
	weight   int
}

// NewSourceMaps returns an empty set.
func NewSourceMaps() *SourceMaps {
	m := &SourceMaps{}
	m.kept, _ = lru.NewWithEvict(maxMaps, func(_ mapKey, p *pendingMap) { m.weight -= p.weight })
	return m
}

// get returns the map of a script, or nil if it has none or it is not ready. link gives the
// script's text from the map's URL on.
func (m *SourceMaps) get(key mapKey, open func(string) (*os.File, error), link func() string) *sourceMap {
	m.mu.Lock()
	p, ok := m.kept.Get(key)
	if !ok {
		p = &pendingMap{ready: make(chan struct{}), deadline: time.Now().Add(mapPatience)}
		m.kept.Add(key, p)
	}
	m.mu.Unlock()
	if !ok {
		go m.load(key, p, open, link())
	}
	select {
	case <-p.ready:
	case <-time.After(time.Until(p.deadline)):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return p.result
}

func (m *SourceMaps) load(key mapKey, p *pendingMap, open func(string) (*os.File, error), link string) {
	defer close(p.ready)
	m.loading.Lock()
	defer m.loading.Unlock()
	result, err := loadSourceMap(key, open, link)
	m.mu.Lock()
	defer m.mu.Unlock()
	if current, _ := m.kept.Peek(key); err != nil || current != p {
		return // the script's own lines are shown
	}
	p.result, p.weight = result, result.weight
	for m.weight += p.weight; m.weight > mapsBudget; {
		m.kept.RemoveOldest()
	}
}

// sourceMap leads from a generated script back to its sources. A nil one finds nothing.
type sourceMap struct {
	consumer *sourcemap.Consumer
	dir      string
	weight   int
}

var errTooLarge = errors.New("too large")

func loadSourceMap(key mapKey, open func(string) (*os.File, error), link string) (*sourceMap, error) {
	link, _, _ = strings.Cut(link, "\n")
	link = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(link), "*/"))
	// Loaders that compile as they load, such as tsx, put the map in a script that is on no disk.
	if header, encoded, _ := strings.Cut(link, ";base64,"); strings.HasPrefix(header, "data:") {
		text, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, err
		}
		return parseSourceMap(text, path.Dir(key.file))
	}

	read := func(name string) ([]byte, error) {
		file, err := open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close() //nolint:errcheck // only read
		info, err := file.Stat()
		if err != nil || info.Size() > maxMapFile {
			return nil, errTooLarge
		}
		data := make([]byte, info.Size())
		_, err = io.ReadFull(file, data)
		return data, err
	}
	text, err := read(key.file)
	if err != nil {
		return nil, err
	}
	var sum uint64
	var units [2]uint16
	for _, r := range string(text) {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			sum = checksum(sum, unit)
		}
	}
	if sum != key.sum {
		return nil, errors.New("the script has changed on disk, and so may its map")
	}
	name := resolve(path.Dir(key.file), link)
	if text, err = read(name); err != nil {
		return nil, err
	}
	return parseSourceMap(text, path.Dir(name))
}

func parseSourceMap(text []byte, dir string) (m *sourceMap, err error) {
	// Only these fields go on, so that the sources' text is not kept.
	var needed struct {
		Version    int      `json:"version"`
		SourceRoot string   `json:"sourceRoot"`
		Sources    []string `json:"sources"`
		Names      []string `json:"names"`
		Mappings   string   `json:"mappings"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &needed); err != nil {
		return nil, err
	}
	text, err = json.Marshal(needed)
	weight := len(text) + mappingSize*(strings.Count(needed.Mappings, ",")+strings.Count(needed.Mappings, ";")+len(needed.Names)+len(needed.Sources))
	if err != nil || weight > mapsBudget {
		return nil, errTooLarge
	}
	consumer, err := sourcemap.Parse("", text)
	return &sourceMap{consumer, dir, weight}, err
}

// resolve makes a path of a URL that is relative to dir.
func resolve(dir, link string) string {
	parsed, err := url.Parse(link)
	if err != nil {
		return path.Join(dir, link)
	}
	if parsed.Scheme != "" && parsed.Scheme != "file" {
		return link
	}
	if path.IsAbs(parsed.Path) {
		return parsed.Path
	}
	return path.Join(dir, parsed.Path)
}

// lookup takes a line and a column from zero, and gives a line from one.
func (m *sourceMap) lookup(line, column int) (file, name string, originalLine int, ok bool) {
	if m == nil {
		return "", "", 0, false
	}
	defer func() {
		if recover() != nil { // the library trusts a map's indexes
			ok = false
		}
	}()
	file, name, originalLine, _, ok = m.consumer.Source(line+1, column)
	file = resolve(m.dir, file)
	return strings.ToValidUTF8(file[:min(len(file), maxPath)], "\uFFFD"), name, originalLine, ok && originalLine > 0
}

// nameAt returns the name of a mapping that begins exactly at a place.
func (m *sourceMap) nameAt(line, column int) string {
	_, name, _, ok := m.lookup(line, column)
	if _, before, _, _ := m.lookup(line, column-1); !ok || before == name || len(name) > maxName {
		return ""
	}
	return name
}

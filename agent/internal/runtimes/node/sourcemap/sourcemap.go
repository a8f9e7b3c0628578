// Package sourcemap leads from a place in a generated script to its original file, line and name.
//
// A map is read once, as a stream, and only what gives those three is kept: neither the sources'
// text nor their columns. Maps are untrusted, and no error quotes anything from one.
package sourcemap

import (
	"errors"
	"io"
	"net/url"
	"path"
	"sort"
	"strings"

	"github.com/loopscope/loopscope/internal/filename"
)

// maxName is the size of the longest original name that is given.
const maxName = 256

// Map is a source map. It is safe for concurrent use.
type Map struct {
	// dir is the folder that the map is in, and root its "sourceRoot".
	dir, root      string
	sources, names stringList
	blocks         []block
}

// stringList holds strings end to end.
type stringList struct {
	text []byte
	ends []uint32
}

// at returns a string, or nothing for an index out of range.
func (l *stringList) at(i int32) string {
	if i < 0 || int(i) >= len(l.ends) {
		return ""
	}
	var start uint32
	if i > 0 {
		start = l.ends[i-1]
	}
	return string(l.text[start:l.ends[i]])
}

func (l *stringList) size() int { return cap(l.text) + 4*cap(l.ends) }

var (
	errSections = errors.New("maps with sections are not supported")
	errVersion  = errors.New("it is not of version 3")
	errEmpty    = errors.New("it has no mappings")
)

// parse reads a map whose sources are relative to dir. It tells reserve of each growth in the
// bytes that it keeps, and gives up if that fails.
func parse(r io.Reader, dir string, reserve func(size int) error) (*Map, error) {
	m, s := &Map{dir: dir}, newScanner(r)
	readList := func(l *stringList, limit int) {
		if s.peek() != '[' {
			s.skip()
			return
		}
		s.list('[', ']', func() {
			before := l.size()
			l.text = s.appendText(l.text, limit)
			l.ends = append(l.ends, uint32(len(l.text)))
			if growth := l.size() - before; growth > 0 {
				s.fail(reserve(growth))
			}
		})
	}
	mappings := mappingsDecoder{fail: s.fail, keep: func(b block) {
		m.blocks = append(m.blocks, b)
		s.fail(reserve(cap(b.encoded) + blockOverhead))
	}}

	var key, root []byte
	s.list('{', '}', func() {
		key = s.appendText(key[:0], maxName)
		s.expect(':')
		switch string(key) {
		case "version":
			if s.peek() != '3' {
				s.fail(errVersion)
			}
			s.skip()
		case "sourceRoot":
			root = s.appendText(root[:0], filename.MaxRead+1)
		case "sources":
			readList(&m.sources, filename.MaxRead+1)
		case "names":
			readList(&m.names, maxName+1)
		case "mappings":
			s.stream(mappings.write)
		case "sections":
			s.fail(errSections)
		default:
			s.skip()
		}
	})
	mappings.endSegment()
	mappings.flush()
	if len(m.blocks) == 0 {
		s.fail(errEmpty)
	}
	m.root = strings.Clone(filename.Redact(string(root)))
	s.fail(reserve(len(m.dir) + len(m.root)))
	if s.err != nil {
		return nil, s.err
	}
	return m, nil
}

func (m *Map) find(p Position) segment {
	after := sort.Search(len(m.blocks), func(i int) bool { return m.blocks[i].first > p.key() })
	if after == 0 {
		return segment{source: none, name: none}
	}
	return m.blocks[after-1].find(p.key())
}

// Source returns the original file of a position, and its line from one. As in Node.js, those are
// of the last mapping at or before it. It reports false for code that has no source.
func (m *Map) Source(p Position) (file string, line int, ok bool) {
	s := m.find(p)
	// The parts are redacted before they are joined, which could hide that one is a URL.
	file = filename.Redact(m.sources.at(s.source))
	if file == "" || s.line < 0 {
		return "", 0, false
	}
	if m.root != "" && !path.IsAbs(file) && !hasScheme(file) {
		file = strings.TrimSuffix(m.root, "/") + "/" + file
	}
	return resolve(m.dir, file), int(s.line) + 1, true
}

// Name returns the original name of the identifier that begins at a position, or nothing.
func (m *Map) Name(p Position) string {
	s := m.find(p)
	name := m.names.at(s.name)
	if s.key != p.key() || len(name) > maxName {
		return ""
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

func hasScheme(link string) bool {
	scheme, _, found := strings.Cut(link, ":")
	return found && !strings.Contains(scheme, "/")
}

// resolve makes a path of a URL that is relative to dir. One that names no file stays as it is.
func resolve(dir, link string) string {
	if strings.HasPrefix(link, filename.Cut) || hasScheme(link) && !strings.HasPrefix(link, "file:") {
		return link
	}
	if parsed, err := url.Parse(link); err == nil {
		link = parsed.Path
	} else if end := strings.IndexAny(link, "?#"); end >= 0 {
		link = link[:end]
	}
	if path.IsAbs(link) {
		return path.Clean(link)
	}
	return path.Join(dir, link)
}

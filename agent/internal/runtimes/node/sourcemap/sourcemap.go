// Package sourcemap leads from a place in a generated script to its original file, line and name.
//
// A map is read once, as a stream, and only what gives those three is kept: neither the sources'
// text nor their columns. Maps are untrusted, and no error quotes anything from one.
package sourcemap

import (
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
	// dir is the folder that the outermost map is in, and root its "sourceRoot".
	dir, root      string
	sources, names stringList
	blocks         []block
	// An index map has only sections, in order.
	sections []section
}

// section is the map of a script from an offset on. Its positions count from there.
type section struct {
	offset Position
	*Map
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

// find returns the last segment that begins at or before a position, the map that it is in, and
// whether it begins exactly there.
func (m *Map) find(p Position) (s segment, in *Map, exact bool) {
	if after := sort.Search(len(m.sections), func(i int) bool { return m.sections[i].offset.key() > p.key() }); after > 0 {
		section := m.sections[after-1]
		if p.Line == section.offset.Line {
			p.Column -= section.offset.Column
		}
		p.Line -= section.offset.Line
		return section.find(p)
	}
	after := sort.Search(len(m.blocks), func(i int) bool { return m.blocks[i].first > p.key() })
	if after == 0 {
		return segment{source: none, name: none}, m, false
	}
	s = m.blocks[after-1].find(p.key())
	return s, m, s.key == p.key()
}

// Source returns the original file of a position, and its line from one. As in Node.js, those are
// of the last mapping at or before it. It reports false for code that has no source.
func (m *Map) Source(p Position) (file string, line int, ok bool) {
	s, in, _ := m.find(p)
	// The parts are redacted before they are joined, which could hide that one is a URL.
	file = filename.Redact(in.sources.at(s.source))
	if file == "" || s.line < 0 {
		return "", 0, false
	}
	if in.root != "" && !path.IsAbs(file) && !hasScheme(file) {
		file = strings.TrimSuffix(in.root, "/") + "/" + file
	}
	return resolve(m.dir, file), int(s.line) + 1, true
}

// Name returns the original name of the identifier that begins at a position, or nothing.
func (m *Map) Name(p Position) string {
	s, in, exact := m.find(p)
	name := in.names.at(s.name)
	if !exact || len(name) > maxName {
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

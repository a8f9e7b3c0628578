package v8

import (
	"encoding/binary"
	"strings"
	"sync"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/sourcemap"
	"github.com/loopscope/loopscope/agent/internal/unwind"
)

// siteKey holds the offsets of a site and of its function.
type siteKey struct{ offset, start int }

// site is a place in a function at which a frame has stood. It is safe for concurrent use.
type site struct {
	// at is the place itself. start and name are those of the function's parameters and of its name.
	at, start, name   sourcemap.Position
	hasStart, hasName bool
	codeID            string

	mapOnce sync.Once
	mapped  original
}

// original is what a source map says of a site. What it does not say is zero.
type original struct {
	file, name      string
	line, startLine int
}

// site describes an offset in a function of the script, whose text is source. It returns nil if
// that cannot be read.
func (s *script) site(h heap, source value, f function, offset int) *site {
	if s.sites == nil {
		return nil
	}
	key := siteKey{offset, f.start}
	if known, ok := s.sites.Get(key); ok {
		return known
	}
	at, ok := s.position(h, source, offset)
	if !ok {
		return nil
	}
	found := &site{at: at}
	found.start, found.hasStart = s.position(h, source, f.start)
	// A minifier's map gives the true name at the short one, which ends where the parameters begin.
	nameStart := f.start - len(f.name)
	if s.mapURL != "" && f.name != "" && h.substring(source, nameStart, len(f.name)) == f.name {
		found.name, found.hasName = s.position(h, source, nameStart)
	}
	// The function at offset zero is the one that wraps a whole module, and needs no digest.
	needsID := f.name == "" && f.start > 0
	if needsID {
		found.codeID = h.codeID(source, f)
	}
	if found.hasStart && needsID == (found.codeID != "") { // otherwise the next sample tries again
		s.sites.Add(key, found)
	}
	return found
}

// codeID digests a function's text, or returns nothing if that cannot be read. It takes in the
// start of the call that the function is passed to, as in `app.get("/cart", `, which tells
// functions of the same text apart. It leaves out white space, and so a change of indentation.
func (h heap) codeID(source value, f function) string {
	const mostBefore, mostInside = 64, 2048
	before := h.substring(source, max(f.start-mostBefore, 0), min(f.start, mostBefore))
	inside := h.substring(source, f.start, min(f.end-f.start, mostInside))
	if before == "" || inside == "" {
		return ""
	}
	before = before[strings.LastIndexAny(before, "\n;{})")+1:]
	code := []byte(strings.Join(strings.Fields(before+inside), ""))
	return unwind.CodeID(binary.AppendUvarint(code, uint64(max(f.end-f.start, mostInside))))
}

// original looks the site up in its script's map, once.
func (s *site) original(m *sourcemap.Map) original {
	s.mapOnce.Do(func() {
		s.mapped.file, s.mapped.line, _ = m.Source(s.at)
		// Tools map what follows the parameters' opening bracket, but not always the bracket itself.
		file, line, _ := m.Source(sourcemap.Position{Line: s.start.Line, Column: s.start.Column + 1})
		// Code that a minifier has inlined may be from another file than the function around it.
		if s.hasStart && file == s.mapped.file {
			s.mapped.startLine = line
		}
		if s.hasName {
			s.mapped.name = m.Name(s.name)
		}
	})
	return s.mapped
}

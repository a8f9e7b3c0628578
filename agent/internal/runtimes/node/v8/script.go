package v8

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

const (
	maxScripts = 128
	maxSource  = 32 << 20
	maxLines   = 1 << 20
)

// scriptKey outlives the collector's moves. Ids alone repeat between a process's workers.
type scriptKey struct {
	id, length int
	name       string
}

// script is what is kept of a script. None of its text is.
type script struct {
	file      string
	firstLine int
	// starts holds the offset of each line. V8 makes its own list only for a stack trace.
	starts []int32
	// mapLink is the offset of the URL of its source map, or zero, and sum a checksum of its text.
	mapLink int
	sum     uint64
}

func (r *Reader) script(h heap, v value) *script {
	source := h.field(v, scriptSource)
	length, _ := h.stringLength(source)
	key := scriptKey{h.field(v, scriptID).small(), length, h.text(h.field(v, scriptName), maxPath)}
	if s, ok := r.scripts.Get(key); ok {
		return s
	}
	s := &script{file: filePath(key.name), firstLine: 1 + h.field(v, scriptLineOffset).small()}
	if length == 0 || length > maxSource {
		return s
	}
	var text scanner
	if !h.characters(source, 0, length, text.scan) {
		return s // it may be readable in the next sample
	}
	s.starts = slices.Concat([]int32{0}, text.starts)
	if len(text.starts) == maxLines {
		s.starts = nil
	}
	s.mapLink, s.sum = text.mapLink, text.sum
	r.scripts.Add(key, s)
	return s
}

// filePath turns an ES module's URL into a path.
func filePath(name string) string {
	if parsed, err := url.Parse(name); err == nil && parsed.Scheme == "file" {
		return strings.ToValidUTF8(parsed.Path, "\uFFFD")
	}
	if strings.HasPrefix(name, "data:") {
		return "data:" // the rest is the script itself
	}
	return name
}

// scanner finds a script's lines as its text passes.
type scanner struct {
	starts   []int32
	offset   int32
	previous uint16
	// sum is a checksum, to tell whether the file on disk is still this script.
	sum     uint64
	matched int
	mapLink int
}

const mapComment = "# sourceMappingURL="

func (s *scanner) scan(units []uint16) {
	for _, u := range units {
		s.offset++
		s.sum = checksum(s.sum, u)
		switch {
		case u == '\n' && s.previous == '\r' && len(s.starts) > 0:
			s.starts[len(s.starts)-1] = s.offset
		case (u == '\n' || u == '\r' || u == 0x2028 || u == 0x2029) && len(s.starts) < maxLines:
			s.starts = append(s.starts, s.offset)
		}
		if s.previous = u; u != uint16(mapComment[s.matched]) {
			s.matched = 0
		} else if s.matched++; s.matched == len(mapComment) {
			s.matched, s.mapLink = 0, int(s.offset)
		}
	}
}

func checksum(sum uint64, unit uint16) uint64 {
	if unit == 0xfeff { // loaders differ on keeping a byte-order mark
		return sum
	}
	return sum*31 + uint64(unit)
}

// place returns the line and column of an offset, both from zero.
func (s *script) place(offset int) (line, column int) {
	line, exact := slices.BinarySearch(s.starts, int32(offset))
	if !exact {
		line--
	}
	return line, offset - int(s.starts[line])
}

// locate fills in where an offset is, in a function whose parameters begin at start.
func (r *Reader) locate(frame *instrument.Frame, h heap, v value, offset, start int) {
	s := r.script(h, v)
	frame.File = s.file
	if offset < 0 || s.starts == nil {
		return
	}
	line, column := s.place(offset)
	frame.Line = max(line+s.firstLine, 0)
	if s.mapLink == 0 || !path.IsAbs(s.file) {
		return
	}
	source := h.field(v, scriptSource)
	original := r.maps.get(mapKey{s.file, s.sum}, r.open, func() string { return h.substring(source, s.mapLink, maxInlineMap) })
	if file, _, originalLine, ok := original.lookup(line, column); ok {
		frame.File, frame.Line = file, originalLine
	}
	// A minifier's map gives the true name at the short one, which ends where the parameters begin.
	if at := start - len(frame.Function); at >= 0 && h.substring(source, at, len(frame.Function)) == frame.Function {
		frame.Function = cmp.Or(original.nameAt(s.place(at)), frame.Function)
	}
}

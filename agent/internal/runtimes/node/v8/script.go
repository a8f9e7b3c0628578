package v8

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/runtimes/node/sourcemap"
	"github.com/loopscope/loopscope/internal/filename"
)

const (
	// maxScripts is how many of a process's scripts are remembered, and maxSites how many sites in each.
	maxScripts, maxSites = 256, 128
	maxSource            = 128 << 20
	// A script has a checkpoint every so many units: a power of two from minStride, with which it
	// has maxCheckpoints at most. The largest stride divides scanSize.
	minStride, maxCheckpoints, scanSize = 256, 4096, 32 << 10
)

var errLongScript = fmt.Errorf("it is over the limit of %d M characters", maxSource>>20)

// scriptKey outlives the collector's moves. Ids alone repeat between a process's workers.
type scriptKey struct {
	id, length int
	name       string
}

// script is what is kept of a script. Of its text that is only the URL of its source map.
type script struct {
	file      string
	firstLine int
	// checkpoints holds the count of lines at every stride units. It is nil if the text was not
	// read. V8 makes its own list of lines only for a stack trace.
	checkpoints []lineCounter
	stride      int
	// mapURL is empty if there is no map. Of a data URL it is the head, and the body is at offset inlineMap.
	mapURL    string
	inlineMap int
	sum       sourcemap.Checksum
	// sites holds the latest ones, since a stall's samples ask for the same. It is nil if checkpoints is.
	sites *lru.Cache[siteKey, *site]
}

// script returns what is known of a Script object. One that cannot be read is tried once in a sample.
func (s *Stack) script(object value) *script {
	if s.scripts[object] == nil {
		s.scripts[object] = s.findScript(object)
	}
	return s.scripts[object]
}

// findScript reads the script's text if no earlier sample has.
func (s *Stack) findScript(object value) *script {
	h := s.heap
	source := h.field(object, scriptSource)
	length, _ := h.stringLength(source)
	key := scriptKey{h.field(object, scriptID).smi(), length, h.text(h.field(object, scriptName), filename.MaxRead+1)}
	if known, ok := s.reader.scripts.Get(key); ok {
		return known
	}
	s.reader.scanning.Lock()
	defer s.reader.scanning.Unlock()
	if known, ok := s.reader.scripts.Get(key); ok {
		return known
	}
	found := &script{file: filePath(key.name), firstLine: 1 + h.field(object, scriptLineOffset).smi()}
	if length == 0 {
		return found
	}
	if err := s.scan(found, source, length); err != nil {
		s.note(found.file, "the lines of %s are not known: %v", err)
		return found // the next sample tries again
	}
	s.reader.scripts.Add(key, found)
	return found
}

// filePath turns an ES module's URL into a path.
func filePath(name string) string {
	name = filename.Redact(name)
	if parsed, err := url.Parse(name); err == nil && parsed.Scheme == "file" {
		return strings.ToValidUTF8(parsed.Path, "\uFFFD")
	}
	return name
}

// mapComment is sought from its "#", since "//" and "/*" may both open it.
const mapComment = "# sourceMappingURL="

// scan reads a script's text once, for its checkpoints, its checksum and the URL of its map.
func (s *Stack) scan(into *script, source value, length int) error {
	if length > maxSource {
		return errLongScript
	}
	if err := s.reader.maps.Spend(length); err != nil {
		return err
	}
	stride := minStride
	for stride*maxCheckpoints < length {
		stride *= 2
	}
	var (
		checkpoints      []lineCounter
		lines            lineCounter
		sum              sourcemap.Checksum
		matched, urlFrom int
	)
	text, buffer := s.stream(source, 0), make([]uint16, min(length, scanSize))
	for offset := 0; offset < length; {
		units := buffer[:min(len(buffer), length-offset)]
		if text.fill(units) < len(units) {
			return errUnreadable
		}
		for chunk := range slices.Chunk(units, stride) {
			checkpoints = append(checkpoints, lines)
			lines = lines.after(chunk)
		}
		for _, unit := range units {
			offset++
			sum = sum.Add(unit)
			if unit != uint16(mapComment[matched]) {
				matched = 0
				continue
			}
			matched++
			if matched == len(mapComment) {
				matched, urlFrom = 0, offset
			}
		}
	}
	into.checkpoints, into.stride, into.sum = append(checkpoints, lines), stride, sum
	into.sites, _ = lru.New[siteKey, *site](maxSites) // fails only for a size below 1
	if urlFrom > 0 && !strings.HasPrefix(into.file, "node:") {
		var size int
		into.mapURL, size = mapURL(s.heap.substring(source, urlFrom, filename.MaxRead))
		into.inlineMap = urlFrom + size
	}
	return nil
}

// mapURL returns the URL that a text begins with, and the offset of its end. A data URL ends at its
// comma. It returns nothing if the text is the rest of a string in a program that writes such comments.
func mapURL(text string) (link string, end int) {
	line, _, _ := strings.Cut(text, "\n")
	link = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(line), "*/"))
	if strings.ContainsAny(link, "\"`") || strings.HasPrefix(link, "'") || strings.Contains(link, ",'") {
		return "", 0
	}
	if strings.HasPrefix(link, "data:") {
		link = link[:strings.IndexByte(link, ',')+1]
	}
	return strings.Clone(link), strings.Index(line, link) + len(link)
}

// stream returns a reader of a string from an offset on. It goes round the sample's view of the
// heap, so it has no limit of its own and may outlive the sample.
func (s *Stack) stream(source value, from int) *textReader {
	length, _ := s.heap.stringLength(source)
	memory := s.reader.memory
	return &textReader{runs: s.heap.runs(source, from, length), fetch: func(addr uint64, p []byte) bool {
		n, _ := memory.ReadAt(p, int64(addr))
		return n == len(p)
	}}
}

// requestMap starts to load a script's map. An inline one is read from the heap in the background.
// The collector leaves a large string in place. If it moves a small one, the map fails to parse, and is tried again.
func (s *Stack) requestMap(of *script, source value) *sourcemap.Entry {
	return s.reader.maps.Request(sourcemap.Script{File: of.file, Sum: of.sum, URL: of.mapURL, Inline: func() (io.Reader, int) {
		length, _ := s.heap.stringLength(source)
		return s.stream(source, of.inlineMap), max(length-of.inlineMap, 0)
	}})
}

// lineCounter is a place in a text, with lines counted as JavaScript counts them.
type lineCounter struct {
	line, column int32
	afterReturn  bool
}

func (c lineCounter) after(units []uint16) lineCounter {
	for _, unit := range units {
		switch {
		case unit > '\r' && unit < 0x2028: // nearly all
			c.column++
		case unit == '\n' && c.afterReturn:
		case unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029:
			c.line, c.column = c.line+1, 0
		default:
			c.column++
		}
		c.afterReturn = unit == '\r'
	}
	return c
}

// position counts from the nearest checkpoint to an offset in the script's text, source.
func (s *script) position(h heap, source value, offset int) (sourcemap.Position, bool) {
	if offset < 0 || s.checkpoints == nil || offset/s.stride >= len(s.checkpoints) {
		return sourcemap.Position{}, false
	}
	units, ok := h.units(source, offset-offset%s.stride, offset)
	if !ok {
		return sourcemap.Position{}, false
	}
	at := s.checkpoints[offset/s.stride].after(units)
	return sourcemap.Position{Line: int(at.line), Column: int(at.column)}, true
}

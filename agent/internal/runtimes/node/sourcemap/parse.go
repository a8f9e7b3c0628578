package sourcemap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/internal/filename"
)

const (
	// maxNesting is how deep sections may lie in sections.
	maxNesting = 4
	// sectionOverhead is the memory of a section with nothing in it.
	sectionOverhead = 256
)

var (
	errVersion = errors.New("it is not of version 3")
	errEmpty   = errors.New("it has no mappings")
	errSection = errors.New("one of its sections lacks an offset or a map")
	errNesting = fmt.Errorf("its sections are over the limit of %d deep", maxNesting)
)

// parser reads one map, and the maps of its sections.
type parser struct {
	*scanner
	reserve     func(size int) error
	hasMappings bool
	// key and buffers are reused.
	key     []byte
	buffers buffers
}

// parse reads a map whose sources are relative to dir. It tells reserve of each growth in the
// bytes that it keeps, and gives up if that fails.
func parse(r io.Reader, dir string, reserve func(size int) error) (*Map, error) {
	p := &parser{scanner: newScanner(r), reserve: reserve}
	p.skipGuard()
	m := p.readMap(0)
	if !p.hasMappings {
		p.fail(errEmpty)
	}
	m.dir = dir
	p.fail(reserve(len(dir)))
	if p.err != nil {
		return nil, p.err
	}
	return m, nil
}

// skipGuard passes the line with which a server may keep browsers from running a map as a script.
func (p *parser) skipGuard() {
	if p.peek() != ')' {
		return
	}
	for _, c := range []byte(")]}") {
		p.expect(c)
	}
	for p.fill(1) && p.rest[0] != '\n' && p.rest[0] != '\r' {
		p.rest = p.rest[1:]
	}
}

// object reads an object, calling value to read each value. The key is valid until that reads on.
func (p *parser) object(value func(key []byte)) {
	p.list('{', '}', func() {
		p.key = p.appendText(p.key[:0], maxName)
		p.expect(':')
		value(p.key)
	})
}

// readMap reads a map that lies in so many sections.
func (p *parser) readMap(nesting int) *Map {
	m := &Map{}
	mappings := mappingsDecoder{buffers: &p.buffers, fail: p.fail, keep: func(b block) {
		m.blocks, p.hasMappings = append(m.blocks, b), true
		p.fail(p.reserve(cap(b.encoded) + blockOverhead))
	}}
	var root []byte
	p.object(func(key []byte) {
		switch string(key) {
		case "version":
			if p.peek() != '3' {
				p.fail(errVersion)
			}
			p.skip()
		case "sourceRoot":
			root = p.appendText(root[:0], filename.MaxRead+1)
		case "sources":
			p.readList(&m.sources, filename.MaxRead+1)
		case "names":
			p.readList(&m.names, maxName+1)
		case "mappings":
			p.stream(mappings.write)
			mappings.endSegment()
			mappings.flush()
		case "sections":
			p.list('[', ']', func() { m.sections = append(m.sections, p.readSection(nesting+1)) })
		default:
			p.skip()
		}
	})
	slices.SortStableFunc(m.sections, func(a, b section) int { return cmp.Compare(a.offset.key(), b.offset.key()) })
	m.root = strings.Clone(filename.Redact(string(root)))
	p.fail(p.reserve(len(m.root)))
	return m
}

// readList keeps the first limit bytes of each string.
func (p *parser) readList(l *stringList, limit int) {
	if p.peek() != '[' {
		p.skip()
		return
	}
	p.list('[', ']', func() {
		before := l.size()
		l.text = p.appendText(l.text, limit)
		l.ends = append(l.ends, uint32(len(l.text)))
		if growth := l.size() - before; growth > 0 {
			p.fail(p.reserve(growth))
		}
	})
}

func (p *parser) readSection(nesting int) (s section) {
	if nesting > maxNesting {
		p.fail(errNesting)
	}
	p.fail(p.reserve(sectionOverhead))
	var hasOffset bool
	p.object(func(key []byte) {
		switch string(key) {
		case "offset":
			s.offset, hasOffset = p.readOffset(), true
		case "map":
			s.Map = p.readMap(nesting)
		default:
			p.skip()
		}
	})
	if !hasOffset || s.Map == nil {
		p.fail(errSection)
	}
	return s
}

func (p *parser) readOffset() (offset Position) {
	p.object(func(key []byte) {
		switch string(key) {
		case "line":
			offset.Line = p.count()
		case "column":
			offset.Column = p.count()
		default:
			p.skip()
		}
	})
	return offset
}

package sourcemap

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errSyntax    = errors.New("it is not a source map in JSON")
	errTruncated = errors.New("it ends early")
)

const bufferSize = 64 << 10

// scanner reads JSON in constant memory. The standard decoders hold a whole string at a time, and
// most of a source map is a few huge strings. After the first error, all methods do nothing.
type scanner struct {
	input *bufio.Reader
	// rest is the unread part of the input's buffer.
	rest []byte
	err  error
	// escaped holds the character that an escape stands for.
	escaped [utf8.UTFMax]byte
}

func newScanner(r io.Reader) *scanner {
	s := &scanner{input: bufio.NewReaderSize(r, bufferSize)}
	s.fill(len("\uFEFF"))
	s.rest = bytes.TrimPrefix(s.rest, []byte("\uFEFF"))
	return s
}

// fail records err if it is the first error.
func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// fill makes rest at least n bytes long, or fails.
func (s *scanner) fill(n int) bool {
	if s.err == nil && len(s.rest) < n {
		_, _ = s.input.Discard(s.input.Buffered() - len(s.rest)) // buffered bytes cannot fail
		if _, s.err = s.input.Peek(n); errors.Is(s.err, io.EOF) {
			s.err = errTruncated
		}
		s.rest, _ = s.input.Peek(s.input.Buffered())
	}
	return s.err == nil
}

// peek passes white space, and returns the next byte, or zero after an error.
func (s *scanner) peek() byte {
	for s.fill(1) {
		if c := s.rest[0]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
		s.rest = s.rest[1:]
	}
	return 0
}

func (s *scanner) expect(c byte) {
	if s.peek() != c {
		s.fail(errSyntax)
		return
	}
	s.rest = s.rest[1:]
}

// list reads an object or an array, calling item to read each of its members.
func (s *scanner) list(opening, closing byte, item func()) {
	s.expect(opening)
	for first := true; s.peek() != closing && s.err == nil; first = false {
		if !first {
			s.expect(',')
		}
		item()
	}
	s.expect(closing)
}

// stream reads a string, and passes it to yield in pieces that are valid during the call.
func (s *scanner) stream(yield func([]byte)) {
	s.expect('"')
	for s.fill(1) {
		plain := s.rest
		for i, c := range plain {
			if c == '"' || c == '\\' {
				plain = plain[:i]
				break
			}
		}
		yield(plain)
		s.rest = s.rest[len(plain):]
		switch {
		case len(s.rest) == 0:
		case s.rest[0] == '"':
			s.rest = s.rest[1:]
			return
		default:
			yield(utf8.AppendRune(s.escaped[:0], s.escape()))
		}
	}
}

// escape reads an escape, or the two that make a surrogate pair.
func (s *scanner) escape() rune {
	if !s.fill(2) {
		return 0
	}
	if i := strings.IndexByte(`n"\/bfrt`, s.rest[1]); i >= 0 {
		s.rest = s.rest[2:]
		return rune("\n\"\\/\b\f\r\t"[i])
	}
	r := s.unit()
	if !utf16.IsSurrogate(r) {
		return r
	}
	if s.fill(2) && bytes.HasPrefix(s.rest, []byte(`\u`)) {
		return utf16.DecodeRune(r, s.unit())
	}
	return unicode.ReplacementChar
}

// unit reads an escape of the form \u00e9.
func (s *scanner) unit() rune {
	const size = len(`\u00e9`)
	if !s.fill(size) {
		return 0
	}
	unit, err := strconv.ParseUint(string(s.rest[2:size]), 16, 16)
	if err != nil || s.rest[1] != 'u' {
		s.fail(errSyntax)
	}
	s.rest = s.rest[size:]
	return rune(unit)
}

// appendText reads a value. If it is a string, it appends its first limit bytes to text.
func (s *scanner) appendText(text []byte, limit int) []byte {
	if s.peek() != '"' {
		s.skip()
		return text
	}
	end := len(text) + limit
	s.stream(func(piece []byte) { text = append(text, piece[:min(len(piece), end-len(text))]...) })
	return text
}

// count reads a whole number from zero to the largest int32.
func (s *scanner) count() (n int) {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	if !isDigit(s.peek()) {
		s.fail(errSyntax)
	}
	for s.fill(1) && isDigit(s.rest[0]) {
		n, s.rest = 10*n+int(s.rest[0]-'0'), s.rest[1:]
		if n > math.MaxInt32 {
			s.fail(errSyntax)
		}
	}
	return n
}

// skip passes a value of any type. It checks no more than it must to find the value's end.
func (s *scanner) skip() {
	for depth := 0; ; {
		switch c := s.peek(); {
		case c == 0:
			s.fail(errSyntax)
			return
		case c == '"':
			s.stream(func([]byte) {})
			continue
		case c == '[' || c == '{':
			depth++
		case depth == 0 && (c == ']' || c == '}' || c == ','):
			return
		case c == ']' || c == '}':
			depth--
		}
		s.rest = s.rest[1:]
	}
}

package sourcemap

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Script is a running script that names a map.
type Script struct {
	// File is the script's path, or else the name that it was given, and Sum is of its text.
	File string
	Sum  Checksum
	// URL is what follows "sourceMappingURL=". Of a data URL it is the part up to the comma.
	URL string
	// Inline returns what follows that comma, and its size. The reader is used after the call returns.
	Inline func() (body io.Reader, size int)
}

// Checksum tells whether a file holds the script that runs.
type Checksum uint64

// Add returns the checksum of a text that is one UTF-16 unit longer.
func (c Checksum) Add(unit uint16) Checksum {
	if unit == 0xfeff { // loaders differ on keeping a byte-order mark
		return c
	}
	return c*31 + Checksum(unit)
}

// checksumOf reads UTF-8 to its end.
func checksumOf(r io.Reader) (sum Checksum, err error) {
	input := bufio.NewReaderSize(r, bufferSize)
	for {
		char, _, err := input.ReadRune()
		if errors.Is(err, io.EOF) {
			return sum, nil
		} else if err != nil {
			return 0, err
		}
		for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), char) {
			sum = sum.Add(unit)
		}
		// Runs of ASCII, which are nearly all of a script, need no decoding.
		buffered, _ := input.Peek(input.Buffered())
		n := 0
		for ; n < len(buffered) && buffered[n] < utf8.RuneSelf; n++ {
			sum = sum.Add(uint16(buffered[n]))
		}
		_, _ = input.Discard(n) // buffered bytes cannot fail
	}
}

var (
	errChanged   = errors.New("the script has changed on disk, and so may its map")
	errNoFile    = errors.New("it is not in a file")
	errNotBase64 = errors.New("it is inline, but not in base64")
	errTooLarge  = fmt.Errorf("the file is over the limit of %d MiB", maxFile>>20)
)

// reader returns a function that reads the script's map. It is the last to call s.Inline.
func (l *Loader) reader(s Script) func(reserve func(int) error) (*Map, error) {
	if !strings.HasPrefix(s.URL, "data:") {
		return func(reserve func(int) error) (*Map, error) { return l.readBeside(s.File, s.Sum, s.URL, reserve) }
	}
	// Loaders that compile as they load, such as tsx, put the map in a script that is on no disk.
	body, size := s.Inline()
	dir, isBase64 := "", strings.HasSuffix(s.URL, ";base64,")
	if path.IsAbs(s.File) {
		dir = path.Dir(s.File)
	}
	return func(reserve func(int) error) (*Map, error) {
		if !isBase64 {
			return nil, errNotBase64
		}
		if err := l.Spend(size); err != nil {
			return nil, err
		}
		return parse(base64.NewDecoder(base64.StdEncoding, bufio.NewReaderSize(body, bufferSize)), dir, reserve)
	}
}

// readBeside reads the map that a script on disk links to, if that is still the script that runs.
func (l *Loader) readBeside(script string, running Checksum, link string, reserve func(int) error) (m *Map, err error) {
	name := resolve(path.Dir(script), link)
	if !path.IsAbs(script) || !path.IsAbs(name) {
		return nil, errNoFile
	}
	err = l.readFile(name, func(r io.Reader) (err error) {
		m, err = parse(r, path.Dir(name), reserve)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = l.readFile(script, func(r io.Reader) error {
		sum, err := checksumOf(r)
		if err == nil && sum != running {
			return errChanged
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = errChanged
	}
	return m, err
}

// readFile has a file open during one call of read. Its errors do not name the file.
func (l *Loader) readFile(name string, read func(io.Reader) error) (err error) {
	defer func() {
		if named, ok := errors.AsType[*fs.PathError](err); ok {
			err = named.Err
		}
	}()
	file, err := l.open(name)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > maxFile {
		return errTooLarge
	}
	if err := l.Spend(int(info.Size())); err != nil {
		return err
	}
	return read(io.LimitReader(file, info.Size()))
}

package proc

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// So much is searched of a binary's dynamic symbol names and of its read-only data.
const maxNames, maxData = 32 << 20, 128 << 20

// Program is the files that a process runs, for telling its runtime by what it is made of.
// It is not safe for concurrent use, and must be closed.
type Program struct {
	process Process
	// Main is the executable.
	Main   *Binary
	opened []*Binary
	maps   func() string
}

// OpenProgram opens the process's executable.
func (p Process) OpenProgram() *Program {
	program := &Program{process: p, maps: sync.OnceValue(func() string { return p.Read("maps") })}
	program.Main = program.open("exe")
	return program
}

// Close closes the program's files.
func (p *Program) Close() {
	for _, binary := range p.opened {
		_ = binary.file.Close() // only read
	}
}

// Mapped returns the path of a mapped file whose name has the prefix and a library's ending, or nothing.
func (p *Program) Mapped(prefix string) string {
	for line := range strings.Lines(p.maps()) {
		if strings.Contains(line, "/"+prefix) && strings.Contains(line, ".so") {
			return strings.TrimSuffix(strings.TrimSuffix(line[strings.IndexByte(line, '/'):], "\n"), " (deleted)")
		}
	}
	return ""
}

// Exporter returns the executable if it exports a symbol, or else the mapped library whose name has
// the prefix if that does, or else nil.
func (p *Program) Exporter(symbol, library string) *Binary {
	if p.Main.Exports(symbol) {
		return p.Main
	}
	if name := p.Mapped(library); name != "" {
		if binary := p.open("root" + name); binary.Exports(symbol) {
			return binary
		}
	}
	return nil
}

// Binary is an executable or a library. One that cannot be read is nil, and has no answers.
type Binary struct {
	file   *os.File
	id     fileID
	parsed func() (*object.File, error)
}

type fileID struct {
	device, inode uint64
	changed       syscall.Timespec
}

func (p *Program) open(name string) *Binary {
	// The path is the process's to choose, and opening a device or a pipe could do harm.
	name = p.process.Path(name)
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	binary := &Binary{file: file, parsed: sync.OnceValues(func() (*object.File, error) { return object.Parse(file) })}
	p.opened = append(p.opened, binary)
	if info, err = file.Stat(); err != nil {
		return nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	binary.id = fileID{stat.Dev, stat.Ino, stat.Ctim}
	return binary
}

type question struct {
	file fileID
	text string
}

var answers, _ = lru.New[question, func() string](4096) // fails only for a size below one

// Ask answers a question about the binary. Each is worked out once for each file, however many
// processes run it.
func (b *Binary) Ask(text string, answer func(*object.File) string) string {
	if b == nil {
		return ""
	}
	once := sync.OnceValue(func() string {
		file, err := b.parsed()
		if err != nil {
			answers.Remove(question{b.id, text}) // the file may be readable next time
			return ""
		}
		return answer(file)
	})
	if earlier, ok, _ := answers.PeekOrAdd(question{b.id, text}, once); ok {
		return earlier()
	}
	return once()
}

// Exports reports whether the binary has a dynamic symbol.
func (b *Binary) Exports(symbol string) bool {
	return b.Ask("exports "+symbol, func(file *object.File) string {
		return search(file.Section(".dynstr"), maxNames, func(names []byte) string {
			if bytes.Contains(names, []byte(symbol+"\x00")) {
				return symbol
			}
			return ""
		})
	}) != ""
}

// VersionAfter returns the version number that follows a text in the binary's read-only data.
func (b *Binary) VersionAfter(text string) string {
	return b.Ask("version after "+text, func(file *object.File) string {
		return search(file.Section(".rodata"), maxData, func(data []byte) string { return versionAfter(data, text) })
	})
}

// search hands the first limit bytes of a section to find piece by piece, until that returns
// something. Pieces overlap, so that a name is whole in one of them.
func search(section io.ReaderAt, limit int64, find func([]byte) string) string {
	const piece, overlap = 256 << 10, 256
	buffer := make([]byte, piece)
	for offset := int64(0); offset < limit; offset += piece - overlap {
		n, err := section.ReadAt(buffer, offset)
		if found := find(buffer[:n]); found != "" || err != nil {
			return found
		}
	}
	return ""
}

// VersionNumber matches a version at the start of a text.
var VersionNumber = regexp.MustCompile(`^\d{1,4}(\.\d{1,4}){1,2}`)

func versionAfter(data []byte, text string) string {
	const longest, maxTries = 16, 256
	for range maxTries {
		_, rest, ok := bytes.Cut(data, []byte(text))
		if !ok || len(rest) < longest {
			return ""
		}
		if version := VersionNumber.Find(rest[:longest]); version != nil {
			return string(version)
		}
		data = rest
	}
	return ""
}

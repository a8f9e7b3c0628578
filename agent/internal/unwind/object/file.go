// Package object reads what unwinding and naming need from ELF files: rules, symbols and lines.
// A file is untrusted. A malformed one yields less, and never a crash.
package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// Source is the bytes of an ELF file. If it is an *os.File, large tables are mapped, not copied.
type Source interface {
	io.ReaderAt
	io.Closer
}

// File is a 64-bit little-endian ELF file. Addresses are its own virtual addresses. Each table
// is loaded when first needed. A File is safe for concurrent use.
type File struct {
	// BuildID is the GNU build id in hexadecimal, or empty.
	BuildID string

	source Source
	elf    *elf.File
	// debug is the separate file that holds this one's symbols and lines, if there is one.
	debug *File

	tables atomic.Pointer[tables]
	sites  *lru.Cache[uint64, *Site]
	lines  lineTables
	// weight estimates the bytes of the loaded tables, and grown is called when it rises.
	weight atomic.Int64
	grown  func()
	// used is when a site was last looked up or a table loaded.
	used atomic.Int64
}

type tables struct {
	rules   func() *cfi.Table
	symbols func() *symbolTable
}

func (f *File) rules() *cfi.Table     { return f.tables.Load().rules() }
func (f *File) symbols() *symbolTable { return f.tables.Load().symbols() }

// unload forgets the tables, which are loaded again if they are needed.
func (f *File) unload() {
	f.tables.Store(&tables{sync.OnceValue(f.loadRules), sync.OnceValue(f.loadSymbols)})
	f.sites.Purge()
	f.lines.unload(false)
	f.weight.Store(0)
}

func (f *File) grow(bytes int) {
	f.weight.Add(int64(bytes))
	f.used.Store(time.Now().UnixNano())
	if f.grown != nil {
		f.grown()
	}
}

const (
	maxSites   = 4096
	maxHeaders = 4 << 20
)

// Parse reads a file's headers. If it succeeds, the File owns source.
func Parse(source Source) (*File, error) {
	f := &File{source: source}
	headers := &rationed{source, maxHeaders}
	err := guard(func() (err error) {
		f.elf, err = elf.NewFile(headers)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read ELF headers: %w", err)
	}
	if f.elf.Class != elf.ELFCLASS64 || f.elf.Data != elf.ELFDATA2LSB {
		return nil, errors.New("not a 64-bit little-endian ELF file")
	}
	headers.left = -1
	f.BuildID = f.readBuildID()
	f.sites, _ = lru.New[uint64, *Site](maxSites) // fails only for a size below 1
	f.unload()
	return f, nil
}

// rationed fails once left bytes have been read, unless left is negative.
type rationed struct {
	io.ReaderAt
	left int
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left >= 0 {
		if len(p) > r.left {
			return 0, errors.New("too large")
		}
		r.left -= len(p)
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// guard runs the standard library's readers, which may panic on a malformed file, and which
// fault if a mapped file is truncated under them.
func guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("malformed file")
		}
	}()
	return read()
}

// Close releases the file. Later look-ups find less or nothing.
func (f *File) Close() error {
	f.lines.unload(true)
	if f.debug != nil {
		_ = f.debug.Close() // only read
	}
	return f.source.Close()
}

// Warm loads the unwind index and the symbols.
func (f *File) Warm() {
	f.rules()
	f.symbols()
}

func (f *File) readBuildID() string {
	for _, segment := range f.elf.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		notes := make([]byte, min(segment.Filesz, 1024))
		_, _ = f.source.ReadAt(notes, int64(segment.Off)) // what is missing stays zero
		for len(notes) >= 16 {
			field := func(i int) int { return int(binary.LittleEndian.Uint32(notes[4*i:])) }
			body := 12 + (field(0)+3)&^3
			end := body + field(1)
			if end > len(notes) {
				break
			}
			if field(2) == 3 && string(notes[12:body]) == "GNU\x00" {
				return hex.EncodeToString(notes[body:end])
			}
			notes = notes[min((end+3)&^3, len(notes)):]
		}
	}
	return ""
}

// findDebug looks for the separate debug file of a file installed as name, where GDB would.
func (f *File) findDebug(name string, open func(string) (Source, error)) {
	if len(f.BuildID) < 4 || f.elf.Section(".debug_info") != nil {
		return
	}
	const root = "/usr/lib/debug"
	candidates := []string{fmt.Sprintf("%s/.build-id/%s/%s.debug", root, f.BuildID[:2], f.BuildID[2:])}
	if section := f.elf.Section(".gnu_debuglink"); section != nil {
		link, dir := f.text(section.Offset), path.Dir(name)
		if !strings.Contains(link, "/") {
			candidates = append(candidates, path.Join(dir, link), path.Join(dir, ".debug", link), path.Join(root, dir, link))
		}
	}
	for _, candidate := range candidates {
		source, err := open(candidate)
		if err != nil {
			continue
		}
		if found, err := Parse(source); err == nil && found.BuildID == f.BuildID && candidate != name {
			f.debug = found
			return
		}
		_ = source.Close() // only read
	}
}

// text returns the NUL-terminated string at a file offset, or nothing if it is too long.
func (f *File) text(offset uint64) string {
	for _, size := range []int{256, 4096} {
		buffer := make([]byte, size)
		n, _ := f.source.ReadAt(buffer, int64(offset))
		if text, _, ok := bytes.Cut(buffer[:n], []byte{0}); ok {
			return string(text)
		}
	}
	return ""
}

// Offset returns where in the file an address is.
func (f *File) Offset(addr uint64) (uint64, bool) {
	for _, segment := range f.elf.Progs {
		if segment.Type == elf.PT_LOAD && addr-segment.Vaddr < segment.Filesz {
			return addr - segment.Vaddr + segment.Off, true
		}
	}
	return 0, false
}

// CodeAddress returns the address of a file offset at which an executable mapping begins.
func (f *File) CodeAddress(offset uint64) (uint64, bool) {
	for _, segment := range f.elf.Progs {
		// A mapping begins on the page boundary before its segment, and pages reach 64 KiB.
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 &&
			offset >= segment.Off&^0xffff && offset < segment.Off+segment.Filesz {
			return offset - segment.Off + segment.Vaddr, true
		}
	}
	return 0, false
}

// Read fills p with the file's bytes at an address.
func (f *File) Read(addr uint64, p []byte) error {
	offset, ok := f.Offset(addr)
	if !ok {
		return fmt.Errorf("address %#x is not in the file", addr)
	}
	_, err := f.source.ReadAt(p, int64(offset))
	return err
}

// image reads a file by address.
type image struct{ *File }

func (i image) ReadAt(p []byte, addr int64) (int, error) {
	if err := i.Read(uint64(addr), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *File) loadRules() (table *cfi.Table) {
	defer func() { f.grow(table.Size()) }()
	for _, segment := range f.elf.Progs {
		if segment.Type == elf.PT_GNU_EH_FRAME {
			if table, err := cfi.NewTable(image{f}, segment.Vaddr); err == nil {
				return table
			}
		}
	}
	if section := f.elf.Section(".eh_frame"); section != nil {
		return cfi.ScanTable(image{f}, section.Addr, section.Size)
	}
	return &cfi.Table{}
}

// FunctionAt returns the bounds of the function around an address. It needs no symbols.
func (f *File) FunctionAt(addr uint64) (start, end uint64, ok bool) {
	row, err := f.rules().Row(addr)
	if err != nil {
		return 0, 0, false
	}
	return row.Start, row.End, true
}

// IsGo reports whether the Go linker made the file.
func (f *File) IsGo() bool { return f.elf.Section(".go.buildinfo") != nil }

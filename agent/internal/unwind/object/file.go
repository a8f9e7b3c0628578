// Package object reads what unwinding and naming need from ELF files: rules, symbols and lines.
//
// A file is untrusted. A malformed one yields less and a reason, and never a crash. The work on
// one table or address is bounded, and so is the work for one process: see [Allowance].
package object

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"unique"
)

// Source is the bytes of an ELF file.
type Source interface {
	io.ReaderAt
	io.Closer
}

// InMemory returns a Source of bytes that no file holds.
func InMemory(contents []byte) Source { return inMemory{bytes.NewReader(contents)} }

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// File is a 64-bit little-endian ELF file, as one process has it. Addresses are its own virtual
// addresses. Its tables are loaded when first needed, and shared with all files of the same
// contents; its descriptor is not. A File is safe for concurrent use.
type File struct {
	// BuildID is the GNU build id in hexadecimal, or empty.
	BuildID string

	source   Source
	segments []elf.Prog64
	sections map[string]elf.Section64
	// debug is the separate file that holds this one's symbols and lines, if there is one.
	debug *File

	cache     *Cache
	allowance *Allowance
	// contents is the same for files that may share their tables.
	contents unique.Handle[string]
	// private is set once the file may differ from others that claim the same contents. Its tables
	// are then its own.
	private atomic.Bool
	// opened is what the file's inode said when it was opened.
	opened syscall.Stat_t
	closed atomic.Bool
	// mishaps counts failures that say nothing of the contents. What is loaded across one is not shared.
	mishaps *atomic.Int64
}

// Parse reads the headers of a file that shares nothing. If it succeeds, the File owns source.
func Parse(source Source) (*File, error) {
	return parse(source, &Cache{}, NewAllowance())
}

func parse(source Source, cache *Cache, allowance *Allowance) (*File, error) {
	f := &File{source: source, cache: cache, allowance: allowance, mishaps: &atomic.Int64{}}
	f.opened = f.stat()
	f.private.Store(f.opened.Size == 0) // in memory, where its process can change it unseen
	if err := f.readHeaders(); err != nil {
		return nil, fmt.Errorf("read ELF headers: %w", err)
	}
	// The size tells a stripped file from its original, which has the same build id. The owner
	// counts too, so that one user's forged copy cannot put its names on another's frames.
	contents := fmt.Sprint(f.BuildID, "/", f.opened.Size, "/", f.opened.Uid)
	if f.BuildID == "" {
		contents += fmt.Sprint("/", f.opened.Dev, "/", f.opened.Ino, "/", f.opened.Ctim)
	}
	f.contents = unique.Make(contents)
	return f, nil
}

// stat returns zeros for a file that is closed or not on a disk.
func (f *File) stat() syscall.Stat_t {
	if disk, ok := f.source.(*os.File); ok {
		if info, err := disk.Stat(); err == nil {
			return *info.Sys().(*syscall.Stat_t)
		}
	}
	return syscall.Stat_t{}
}

// unchanged reports whether the file and its debug file are open and as they were when opened.
func (f *File) unchanged() bool {
	now := f.stat()
	return now.Mtim == f.opened.Mtim && now.Size == f.opened.Size && (f.debug == nil || f.debug.unchanged())
}

// Close lets go of the file and its debug file, and ends any work on them. Later look-ups find
// only what is cached.
func (f *File) Close() error {
	if already := f.closed.Swap(true); already {
		return nil
	}
	if f.debug != nil {
		_ = f.debug.Close() // only read
	}
	return f.source.Close()
}

// Warm loads the unwind index and the symbols.
func (f *File) Warm() {
	_, _ = f.rules() // a sample gives the reason
	_, _ = f.symbols()
}

// findDebug returns the separate debug file of a file installed as name, looking where GDB would.
// It goes by the build id alone, since the checksum in a debug link would take reading the whole file.
func (f *File) findDebug(name string, open func(string) (Source, error)) *File {
	if len(f.BuildID) < 4 || f.has(".debug_info") {
		return nil
	}
	const root = "/usr/lib/debug"
	candidates := []string{fmt.Sprintf("%s/.build-id/%s/%s.debug", root, f.BuildID[:2], f.BuildID[2:])}
	if link := text(f.Section(".gnu_debuglink"), 0); link != "" && !strings.Contains(link, "/") {
		dir := path.Dir(name)
		candidates = append(candidates, path.Join(dir, link), path.Join(dir, ".debug", link), path.Join(root, dir, link))
	}
	for _, candidate := range candidates {
		source, err := open(candidate)
		if err != nil {
			continue
		}
		found, err := parse(source, f.cache, f.allowance)
		if err == nil && found.BuildID == f.BuildID && candidate != name {
			found.mishaps = f.mishaps
			return found
		}
		_ = source.Close() // only read
	}
	return nil
}

const maxSymbolName = 4096

// text returns the NUL-terminated string at an offset, or nothing if it is over maxSymbolName.
func text(source io.ReaderAt, offset int64) string {
	for _, size := range []int{256, maxSymbolName} {
		buffer := make([]byte, size)
		n, _ := source.ReadAt(buffer, offset)
		if text, _, ended := bytes.Cut(buffer[:n], []byte{0}); ended {
			return string(text)
		}
	}
	return ""
}

// ReadAt reads by offset in the file.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) < 0 {
		return 0, io.EOF
	}
	f.allowance.charge(stepsToRead(len(p)))
	n, err := f.source.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.mishaps.Add(1)
	}
	return n, err
}

// Read fills p with the file's bytes at an address.
func (f *File) Read(addr uint64, p []byte) error {
	offset, ok := f.Offset(addr)
	if !ok {
		return fmt.Errorf("address %#x is not in the file", addr)
	}
	_, err := f.ReadAt(p, int64(offset))
	return err
}

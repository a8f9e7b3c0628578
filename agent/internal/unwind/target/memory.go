// Package target reads another process's memory and mapped files without stopping it.
// Everything that it returns is untrusted, and may be torn by the process's own writes.
package target

import (
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// Memory is the address space of the process with this pid. Offsets are addresses.
type Memory int

// ReadAt implements [io.ReaderAt]. It stops at the first page that is not mapped.
func (m Memory) ReadAt(p []byte, addr int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	local := []unix.Iovec{{Base: &p[0]}}
	local[0].SetLen(len(p))
	n, err := unix.ProcessVMReadv(int(m), local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(p)}}, 0)
	if err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

const (
	pageSize = 4096
	// maxPages and maxBulk bound what one View reads, by pages and in larger pieces.
	maxPages = 2048
	maxBulk  = 64 << 20
)

// View reads memory for the length of one sample. It fetches each page once, so that fields of
// one object agree, and within a budget, so that no structure can keep a reader busy.
// What cannot be read reads as zero, which no reader takes for a valid pointer.
type View struct {
	source io.ReaderAt
	pages  map[uint64]*[pageSize]byte
	spare  []*[pageSize]byte
	bulk   int // bytes read in larger pieces
	// recent is a cache of pages by their numbers, since a sample reads thousands of fields from a few.
	recent [64]struct {
		base uint64
		page *[pageSize]byte
	}
}

// NewView returns an empty view of source.
func NewView(source io.ReaderAt) *View {
	return &View{source: source, pages: map[uint64]*[pageSize]byte{}}
}

// Reset wipes all that was read and renews the budget.
func (v *View) Reset() {
	for _, page := range v.pages {
		if page != nil && len(v.spare) < 128 {
			clear(page[:])
			v.spare = append(v.spare, page)
		}
	}
	clear(v.pages)
	clear(v.recent[:])
	v.bulk = 0
}

// page returns the page that begins at base, or nil if it cannot be read or the budget is spent.
func (v *View) page(base uint64) *[pageSize]byte {
	slot := &v.recent[base/pageSize%uint64(len(v.recent))]
	if slot.page == nil || slot.base != base {
		slot.page, slot.base = v.fetch(base), base
	}
	return slot.page
}

func (v *View) fetch(base uint64) *[pageSize]byte {
	page, seen := v.pages[base]
	if seen || len(v.pages) >= maxPages {
		return page
	}
	if last := len(v.spare) - 1; last >= 0 {
		page, v.spare = v.spare[last], v.spare[:last]
	} else {
		page = new([pageSize]byte)
	}
	if n, _ := v.source.ReadAt(page[:], int64(base)); n < pageSize {
		v.spare, page = append(v.spare, page), nil
	}
	v.pages[base] = page
	return page
}

// Read fills p from addr, and reports whether all of it could be read.
func (v *View) Read(addr uint64, p []byte) bool {
	if len(p) > 2*pageSize {
		v.bulk += len(p)
		if v.bulk > maxBulk {
			return false
		}
		n, _ := v.source.ReadAt(p, int64(addr))
		return n == len(p)
	}
	return v.readPaged(addr, p)
}

// readPaged is apart from Read so that p can stay on the caller's stack.
func (v *View) readPaged(addr uint64, p []byte) bool {
	for len(p) > 0 {
		page := v.page(addr &^ (pageSize - 1))
		if page == nil {
			return false
		}
		n := copy(p, page[addr%pageSize:])
		p, addr = p[n:], addr+uint64(n)
	}
	return true
}

// Bytes returns the n bytes at addr, or nil if n is over limit or they cannot be read.
func (v *View) Bytes(addr uint64, n, limit int) []byte {
	if n < 0 || n > limit || n > maxBulk-v.bulk {
		return nil
	}
	p := make([]byte, n)
	if !v.Read(addr, p) {
		return nil
	}
	return p
}

func (v *View) number(addr uint64, size int) uint64 {
	var word [8]byte
	if ok := v.readPaged(addr, word[:size]); !ok {
		return 0
	}
	return binary.LittleEndian.Uint64(word[:])
}

// U64 returns the number at addr.
func (v *View) U64(addr uint64) uint64 { return v.number(addr, 8) }

// U32 returns the number at addr.
func (v *View) U32(addr uint64) uint32 { return uint32(v.number(addr, 4)) }

// U16 returns the number at addr.
func (v *View) U16(addr uint64) uint16 { return uint16(v.number(addr, 2)) }

// U8 returns the byte at addr.
func (v *View) U8(addr uint64) uint8 { return uint8(v.number(addr, 1)) }

package object

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"hash/maphash"
	"io"
	"slices"
	"sort"
)

// Symbol is a function or a variable that a file defines.
type Symbol struct {
	Name          string
	Address, Size uint64
	// Offset is the symbol's place in the file, or zero if it takes no room there.
	Offset uint64
}

const (
	maxSymbols = 1 << 20
	symbolSize = 20
	maxNames   = 256 << 20
)

// symbolTable takes symbolSize bytes a symbol. The names stay on disk.
type symbolTable struct {
	file    *File
	names   uint64   // file offset of the string table
	entries []entry  // by address
	hashes  []uint32 // of the entries' names
}

type entry struct {
	address    uint64
	size, name uint32
}

var nameSeed = maphash.MakeSeed()

// loadSymbols reads the fullest table that there is.
func (f *File) loadSymbols() *symbolTable {
	for _, choice := range []struct {
		file *File
		kind elf.SectionType
	}{{f, elf.SHT_SYMTAB}, {f.debug, elf.SHT_SYMTAB}, {f, elf.SHT_DYNSYM}} {
		if choice.file == nil {
			continue
		}
		sections := choice.file.elf.Sections
		table := choice.file.elf.SectionByType(choice.kind)
		if table != nil && int(table.Link) < len(sections) && table.FileSize/elf.Sym64Size <= maxSymbols {
			t := choice.file.readSymbols(table, sections[table.Link])
			f.grow(symbolSize * len(t.entries))
			return t
		}
	}
	return &symbolTable{}
}

func (f *File) stream(section *elf.Section) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f.source, int64(section.Offset), int64(min(section.FileSize, maxNames))), 64<<10)
}

func (f *File) readSymbols(table, names *elf.Section) *symbolTable {
	type symbol struct {
		entry
		hash uint32
		// rank prefers, among aliases, a sized symbol, then a public one.
		rank int8
	}
	all := make([]symbol, 0, table.FileSize/elf.Sym64Size)
	var raw [elf.Sym64Size]byte
	for records := f.stream(table); ; {
		if _, err := io.ReadFull(records, raw[:]); err != nil {
			break
		}
		le, kind := binary.LittleEndian, elf.ST_TYPE(raw[4])
		s := symbol{entry: entry{le.Uint64(raw[8:]), uint32(le.Uint64(raw[16:])), le.Uint32(raw[:])}}
		if defined := le.Uint16(raw[6:]) != 0; !defined || s.name == 0 || kind > elf.STT_FUNC && kind != elf.STT_GNU_IFUNC {
			continue
		}
		if s.size > 0 {
			s.rank += 4
		}
		if elf.ST_BIND(raw[4]) != elf.STB_LOCAL {
			s.rank += 2
		}
		all = append(all, s)
	}

	// One pass over the names. A linker may let one name be the tail of another.
	slices.SortFunc(all, func(a, b symbol) int { return cmp.Compare(a.name, b.name) })
	text := f.stream(names)
	for at, i := 0, 0; i < len(all); {
		piece, err := text.ReadSlice(0)
		if err != nil && err != bufio.ErrBufferFull {
			break
		}
		for ; i < len(all) && int(all[i].name) < at+len(piece); i++ {
			name := piece[int(all[i].name)-at : len(piece)-1]
			name, _, _ = bytes.Cut(name[:min(len(name), 4096)], []byte("@"))
			all[i].hash = uint32(maphash.Bytes(nameSeed, name))
			if len(name) > 0 && name[0] != '_' {
				all[i].rank++
			}
		}
		at += len(piece)
	}

	slices.SortFunc(all, func(a, b symbol) int {
		if a.address != b.address {
			return cmp.Compare(a.address, b.address)
		}
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.name, b.name))
	})
	t := &symbolTable{file: f, names: names.Offset, entries: make([]entry, len(all)), hashes: make([]uint32, len(all))}
	for i, s := range all {
		t.entries[i], t.hashes[i] = s.entry, s.hash
	}
	return t
}

func (f *File) symbol(t *symbolTable, e entry) Symbol {
	name, _, _ := bytes.Cut([]byte(t.file.text(t.names+uint64(e.name))), []byte("@"))
	offset, _ := f.Offset(e.address)
	return Symbol{Name: string(name), Address: e.address, Size: uint64(e.size), Offset: offset}
}

// Lookup finds a symbol by the name that the linker knows it by.
func (f *File) Lookup(name string) (Symbol, bool) {
	t, hash := f.symbols(), uint32(maphash.String(nameSeed, name))
	for i, h := range t.hashes {
		if h == hash {
			if s := f.symbol(t, t.entries[i]); s.Name == name {
				return s, true
			}
		}
	}
	return Symbol{}, false
}

// SymbolAt finds the symbol that covers an address. A mere neighbour does not count: in a
// stripped file it would be the wrong name.
func (f *File) SymbolAt(addr uint64) (Symbol, bool) {
	t := f.symbols()
	next := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].address > addr })
	const labels = 16 // how many symbols inside a function are looked past
	for i := next - 1; i >= max(next-labels, 0); i-- {
		if e := t.entries[i]; addr-e.address < uint64(e.size) {
			s := f.symbol(t, e)
			return s, s.Name != ""
		}
	}
	return Symbol{}, false
}

package object

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

// Symbol is a function or a variable that a file defines.
type Symbol struct {
	Name          string
	Address, Size uint64
	// Offset is the symbol's place in the file, or zero if it takes no room there.
	Offset uint64
}

const (
	maxSymbols    = 1 << 20
	maxNames      = 256 << 20
	maxCollisions = 8
)

var errManySymbols = errors.New("its symbol table has over a million symbols or 256 MiB of names")

// symbolTable takes 20 bytes a symbol. The names stay on disk.
type symbolTable struct {
	symbolSource
	entries []symbolEntry // by address
	hashes  []uint32      // of the entries' names
}

// symbolSource names the sections of a symbol table, in a file or in its debug file.
type symbolSource struct {
	inDebugFile    bool
	records, names string
}

func (s symbolSource) in(f *File) *File {
	if s.inDebugFile {
		return f.debug
	}
	return f
}

type symbolEntry struct {
	address    uint64
	size, name uint32
}

var nameSeed = maphash.MakeSeed()

// symbols returns the fullest table that can be read, and with it the reason if a fuller one cannot.
func (f *File) symbols() (symbolTable, error) {
	return cached(f, "symbols", 0, func() (_ symbolTable, size int, skipped error) {
		for _, source := range []symbolSource{{false, ".symtab", ".strtab"}, {true, ".symtab", ".strtab"}, {false, ".dynsym", ".dynstr"}} {
			file := source.in(f)
			if file == nil || !file.has(source.records) {
				continue
			}
			t, err := readSymbols(&job{file: file}, source)
			if err == nil {
				return t, 20 * len(t.entries), skipped
			}
			skipped = err
		}
		return symbolTable{}, 0, skipped
	})
}

// candidate is a symbol while its table is read.
type candidate struct {
	symbolEntry
	hash uint32
	// rank prefers, among aliases, a sized symbol, then a public one, then one without a leading "_".
	rank int8
}

const symbolBuffer = 64 << 10

func readSymbols(j *job, source symbolSource) (_ symbolTable, err error) {
	defer paged.Catch(&err)
	records, names := j.file.sectionIn(j, source.records), j.file.sectionIn(j, source.names)
	count := int(records.Size() / elf.Sym64Size)
	if count > maxSymbols || names.Size() > maxNames {
		return symbolTable{}, errManySymbols
	}
	const stepsToSort = 48
	paged.Check(j.Spend(stepsToSort * count))
	all := readCandidates(bufio.NewReaderSize(records, symbolBuffer), count)
	hashNames(all, bufio.NewReaderSize(names, symbolBuffer), &paged.Meter{Spend: j.Spend})
	paged.Check(j.err())

	slices.SortFunc(all, func(a, b candidate) int {
		if a.address != b.address {
			return cmp.Compare(a.address, b.address)
		}
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.name, b.name))
	})
	t := symbolTable{symbolSource: source, entries: make([]symbolEntry, len(all)), hashes: make([]uint32, len(all))}
	for i, s := range all {
		t.entries[i], t.hashes[i] = s.symbolEntry, s.hash
	}
	return t, nil
}

// readCandidates returns the functions and variables that are defined, as far as they can be read.
func readCandidates(records io.Reader, count int) []candidate {
	all := make([]candidate, 0, count)
	var raw [elf.Sym64Size]byte
	for {
		if _, err := io.ReadFull(records, raw[:]); err != nil {
			return all
		}
		le, kind := binary.LittleEndian, elf.ST_TYPE(raw[4])
		s := candidate{symbolEntry: symbolEntry{address: le.Uint64(raw[8:]), size: uint32(le.Uint64(raw[16:])), name: le.Uint32(raw[:])}}
		defined, codeOrData := le.Uint16(raw[6:]) != 0, kind <= elf.STT_FUNC || kind == elf.STT_GNU_IFUNC
		if !defined || !codeOrData || s.name == 0 {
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
}

// hashNames makes one pass over the names. A linker may let one name be the tail of another.
func hashNames(all []candidate, names *bufio.Reader, meter *paged.Meter) {
	const bytesPerStep = 32
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.name, b.name) })
	for at, i := 0, 0; i < len(all); {
		meter.Charge(1)
		piece, err := names.ReadSlice(0)
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
		for ; i < len(all) && int(all[i].name) < at+len(piece); i++ {
			name := piece[int(all[i].name)-at : len(piece)-1]
			name = name[:min(len(name), maxSymbolName)]
			meter.Charge(len(name) / bytesPerStep)
			name, _, _ = bytes.Cut(name, []byte("@"))
			all[i].hash = uint32(maphash.Bytes(nameSeed, name))
			if len(name) > 0 && name[0] != '_' {
				all[i].rank++
			}
		}
		at += len(piece)
	}
}

func (f *File) symbol(t symbolTable, e symbolEntry) Symbol {
	name, _, _ := strings.Cut(text(t.in(f).Section(t.names), int64(e.name)), "@")
	offset, _ := f.Offset(e.address)
	return Symbol{Name: name, Address: e.address, Size: uint64(e.size), Offset: offset}
}

// Lookup finds a symbol by the name that the linker knows it by.
func (f *File) Lookup(name string) (Symbol, bool) {
	t, _ := f.symbols() // a Site gives the reason
	hash := uint32(maphash.String(nameSeed, name))
	// Only names that have changed or cannot be read back make many hashes match in vain.
	collisions := 0
	for i, h := range t.hashes {
		if h != hash {
			continue
		}
		if s := f.symbol(t, t.entries[i]); s.Name == name {
			return s, true
		}
		collisions++
		if collisions == maxCollisions {
			break
		}
	}
	return Symbol{}, false
}

// SymbolAt finds the symbol that covers an address. A mere neighbour does not count: in a
// stripped file it would be the wrong name.
func (f *File) SymbolAt(addr uint64) (Symbol, bool) {
	t, _ := f.symbols() // a Site gives the reason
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

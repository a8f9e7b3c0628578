package object

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"debug/gosym"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/internal/filename"
)

const (
	// maxCopied bounds the tables of one file that must be held in memory because they are compressed.
	maxCopied = 24 << 20
	// maxGoTable bounds Go's table, of which debug/gosym builds an index about half as large.
	maxGoTable = 32 << 20
	// maxEntries bounds the debug entries visited for one address.
	maxEntries = 1 << 20
)

// lineTables holds a file's DWARF or Go line tables.
type lineTables struct {
	sync.Mutex
	loaded bool
	dwarf  *dwarf.Data
	golang *gosym.Table
	mapped [][]byte
	copied uint64
}

func (t *lineTables) unload(forGood bool) {
	t.Lock()
	defer t.Unlock()
	for _, pages := range t.mapped {
		_ = unix.Munmap(pages) // fails only for a range that is not mapped
	}
	t.loaded, t.dwarf, t.golang, t.mapped, t.copied = forGood, nil, nil, nil, 0
}

func (f *File) calls(addr uint64) (calls []Call) {
	t := &f.lines
	t.Lock()
	defer t.Unlock()
	_ = guard(func() error { // a file without usable lines still has its symbols
		if !t.loaded {
			t.loaded = true
			t.load(f)
			f.grow(int(t.copied))
		}
		if t.golang != nil {
			if file, line, function := t.golang.PCToLine(addr); function != nil {
				calls = []Call{{clean(function.Name), filename.Clean(file), max(line, 0)}}
			}
		} else if t.dwarf != nil {
			calls = dwarfCalls(t.dwarf, addr)
		}
		return nil
	})
	for _, pages := range t.mapped {
		_ = unix.Madvise(pages, unix.MADV_DONTNEED) // only keeps the resident size down
	}
	return calls
}

func (t *lineTables) load(f *File) {
	if table, text := f.elf.Section(".gopclntab"), f.elf.Section(".text"); table != nil && text != nil && table.Size <= maxGoTable {
		start := text.Addr
		if symbol, ok := f.Lookup("runtime.text"); ok {
			start = symbol.Address
		} else if f.elf.Section(".eh_frame") != nil {
			return // linked with C, which comes first in .text by an amount not known
		}
		if data, err := t.section(f, table); err == nil {
			t.golang, _ = gosym.NewTable(nil, gosym.NewLineTable(data, start))
			t.copied += table.Size / 2
		}
		return
	}

	f = cmp.Or(f.debug, f)
	sections := map[string][]byte{}
	version5 := []string{"addr", "line_str", "str_offsets", "rnglists"}
	for _, name := range append(version5, "abbrev", "info", "line", "ranges", "str") {
		if section := f.elf.Section(".debug_" + name); section != nil {
			data, err := t.section(f, section)
			if err != nil {
				return
			}
			sections[name] = data
		}
	}
	data, err := dwarf.New(sections["abbrev"], nil, nil, sections["info"], sections["line"], nil, sections["ranges"], sections["str"])
	if err != nil {
		return
	}
	for _, name := range version5 {
		_ = data.AddSection(".debug_"+name, sections[name]) // never fails
	}
	t.dwarf = data
}

func (t *lineTables) section(f *File, section *elf.Section) ([]byte, error) {
	if file, ok := f.source.(*os.File); ok && section.Flags&elf.SHF_COMPRESSED == 0 && section.Size > 0 {
		slack := section.Offset % uint64(os.Getpagesize())
		pages, err := unix.Mmap(int(file.Fd()), int64(section.Offset-slack), int(section.Size+slack), unix.PROT_READ, unix.MAP_PRIVATE)
		if err != nil {
			return nil, err
		}
		t.mapped = append(t.mapped, pages)
		return pages[slack:], nil
	}
	if section.Size > maxCopied-t.copied {
		return nil, errors.New("too large")
	}
	t.copied += section.Size
	return section.Data()
}

func dwarfCalls(data *dwarf.Data, addr uint64) []Call {
	entries := data.Reader()
	unit, err := entries.SeekPC(addr)
	if err != nil {
		return nil
	}
	lines, err := data.LineReader(unit)
	if err != nil || lines == nil {
		return nil
	}
	// LineReader.SeekPC takes sequences to be in order of address, which they need not be.
	var here Call
	for row, next := (dwarf.LineEntry{EndSequence: true}), (dwarf.LineEntry{}); lines.Next(&next) == nil; row = next {
		if !row.EndSequence && row.Address <= addr && addr < next.Address && row.File != nil {
			here = Call{File: filename.Clean(row.File.Name), Line: row.Line}
			break
		}
	}
	if here.File == "" {
		return nil
	}

	var calls []Call
	for _, scope := range slices.Backward(scopesAt(data, entries, addr)) {
		here.Function = functionName(data, scope)
		calls = append(calls, here)
		file, _ := scope.Val(dwarf.AttrCallFile).(int64)
		line, _ := scope.Val(dwarf.AttrCallLine).(int64)
		here = Call{}
		if files := lines.Files(); uint64(file) < uint64(len(files)) && files[file] != nil {
			here = Call{File: filename.Clean(files[file].Name), Line: int(line)}
		}
	}
	if calls == nil {
		return []Call{here}
	}
	return calls
}

// scopesAt returns the function around addr and those inlined there, outermost first.
func scopesAt(data *dwarf.Data, entries *dwarf.Reader, addr uint64) (scopes []*dwarf.Entry) {
	const maxInlined = 32
	for range maxEntries {
		entry, err := entries.Next()
		if err != nil || entry == nil || entry.Tag == dwarf.TagCompileUnit || len(scopes) == maxInlined {
			break
		}
		if entry.Tag != dwarf.TagSubprogram && entry.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		ranges, _ := data.Ranges(entry) // one without ranges covers nothing
		switch covers := slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] }); {
		case covers && (entry.Tag == dwarf.TagInlinedSubroutine) == (len(scopes) > 0):
			scopes = append(scopes, entry)
		case len(scopes) > 0 && entry.Tag == dwarf.TagSubprogram && len(ranges) > 0:
			return scopes
		}
	}
	return scopes
}

// functionName follows an entry to the declaration that names it.
func functionName(data *dwarf.Data, entry *dwarf.Entry) (name string) {
	for hops := 0; entry != nil && hops < 4; hops++ {
		if linkage, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
			return readable(linkage)
		}
		if plain, ok := entry.Val(dwarf.AttrName).(string); ok {
			name = clean(plain)
		}
		origin, ok := cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset)
		if !ok {
			break
		}
		reader := data.Reader()
		reader.Seek(origin)
		entry, _ = reader.Next() // nil on error
	}
	return name
}

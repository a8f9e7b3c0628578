package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	maxSegments     = 256
	maxSectionNames = 1 << 20
	maxNotes        = 1024
	maxBuildID      = 64
)

// wanted names the sections that are ever read. The headers of the others are not kept.
var wanted = []string{
	".text", ".rodata", ".eh_frame", ".symtab", ".strtab", ".dynsym", ".dynstr", ".gnu_debuglink", ".go.buildinfo", ".gopclntab",
	".debug_abbrev", ".debug_addr", ".debug_info", ".debug_line", ".debug_line_str", ".debug_ranges", ".debug_rnglists",
	".debug_str", ".debug_str_offsets",
}

// readHeaders sets the segments, the sections and the build id. It stands in for debug/elf, which
// inflates and copies section names without bound.
func (f *File) readHeaders() error {
	headers, err := readRecords[elf.Header64](f, 0, 1)
	if err != nil {
		return err
	}
	header := headers[0]
	if !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG+"\x02\x01")) {
		return errors.New("not a 64-bit little-endian ELF file")
	}
	if header.Phnum > maxSegments {
		return fmt.Errorf("it has over %d segments", maxSegments)
	}
	f.segments, err = readRecords[elf.Prog64](f, header.Phoff, int(header.Phnum))
	if err != nil {
		return err
	}
	f.BuildID = f.readBuildID()
	// Each process has headers of its own, so only those that are used are kept.
	f.segments = slices.Clone(slices.DeleteFunc(f.segments, func(s elf.Prog64) bool { return !isLoaded(s) && !isUnwindIndex(s) }))
	return f.readSections(header)
}

func readRecords[T any](f *File, offset uint64, count int) ([]T, error) {
	records := make([]T, count)
	size := binary.Size(records)
	f.allowance.charge(size)
	return records, binary.Read(io.NewSectionReader(f, int64(offset), int64(size)), binary.LittleEndian, records)
}

func (f *File) readSections(header elf.Header64) error {
	if header.Shstrndx >= header.Shnum {
		return nil // it can be unwound all the same
	}
	sections, err := readRecords[elf.Section64](f, header.Shoff, int(header.Shnum))
	if err != nil {
		return err
	}
	table := sections[header.Shstrndx]
	if table.Size > maxSectionNames {
		return errors.New("its section names are over 1 MiB")
	}
	names := make([]byte, table.Size)
	if _, err := f.ReadAt(names, int64(table.Off)); err != nil {
		return err
	}
	const longestWanted = 32
	f.sections = map[string]elf.Section64{}
	for _, section := range sections {
		name := names[min(int(section.Name), len(names)):]
		name, _, _ = bytes.Cut(name[:min(len(name), longestWanted)], []byte{0})
		if elf.SectionType(section.Type) != elf.SHT_NOBITS && slices.Contains(wanted, string(name)) {
			f.sections[string(name)] = section
		}
	}
	return nil
}

func (f *File) readBuildID() string {
	const headerSize, typeBuildID = 12, 3
	for _, segment := range f.segments {
		if elf.ProgType(segment.Type) != elf.PT_NOTE {
			continue
		}
		notes := make([]byte, min(segment.Filesz, maxNotes))
		_, _ = f.ReadAt(notes, int64(segment.Off)) // what is missing stays zero
		for len(notes) > headerSize {
			field := func(i int) int { return int(binary.LittleEndian.Uint32(notes[4*i:])) }
			nameSize, bodySize, kind := field(0), field(1), field(2)
			body := headerSize + (nameSize+3)&^3
			end := body + bodySize
			if end > len(notes) {
				break
			}
			if kind == typeBuildID && bodySize <= maxBuildID && string(notes[headerSize:body]) == "GNU\x00" {
				return hex.EncodeToString(notes[body:end])
			}
			notes = notes[min((end+3)&^3, len(notes)):]
		}
	}
	return ""
}

func (f *File) has(section string) bool {
	_, found := f.sections[section]
	return found
}

// IsGo reports whether the Go linker made the file.
func (f *File) IsGo() bool { return f.has(".go.buildinfo") }

// Section returns a section's bytes as they are in the file, or none if it is missing or not one
// of those that this package keeps. Its size is the file's own claim.
func (f *File) Section(name string) *io.SectionReader { return f.sectionIn(f, name) }

func (f *File) sectionIn(source io.ReaderAt, name string) *io.SectionReader {
	const farthest = 1 << 60
	section := f.sections[name]
	return io.NewSectionReader(source, int64(min(section.Off, farthest)), int64(min(section.Size, farthest)))
}

// Offset returns where in the file an address is.
func (f *File) Offset(addr uint64) (uint64, bool) {
	for _, segment := range f.segments {
		if isLoaded(segment) && addr-segment.Vaddr < segment.Filesz {
			return addr - segment.Vaddr + segment.Off, true
		}
	}
	return 0, false
}

// CodeAddress returns the address of a file offset at which an executable mapping begins.
func (f *File) CodeAddress(offset uint64) (uint64, bool) {
	// A mapping begins on the page boundary before its segment.
	const largestPage = 64 << 10
	for _, segment := range f.segments {
		isCode := isLoaded(segment) && elf.ProgFlag(segment.Flags)&elf.PF_X != 0
		if isCode && offset >= segment.Off&^(largestPage-1) && offset < segment.Off+segment.Filesz {
			return offset - segment.Off + segment.Vaddr, true
		}
	}
	return 0, false
}

// End returns the address just past all that is loaded from the file.
func (f *File) End() (end uint64) {
	for _, segment := range f.segments {
		if isLoaded(segment) {
			end = max(end, segment.Vaddr+segment.Memsz)
		}
	}
	return end
}

func isLoaded(segment elf.Prog64) bool { return elf.ProgType(segment.Type) == elf.PT_LOAD }

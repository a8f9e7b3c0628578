package object

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/internal/rig"
)

// forgery is a new section: its data, then a hole up to its size.
type forgery struct {
	name  string
	data  []byte
	size  uint64
	flags elf.SectionFlag
}

// forge writes a sparse copy of a file with some sections replaced.
func forge(t *testing.T, original []byte, forgeries ...forgery) string {
	const tableAt, headerSize, flagsAt, offsetAt, sizeAt = 0x28, 64, 8, 24, 32
	parsed, order := must(elf.NewFile(bytes.NewReader(original))), binary.LittleEndian
	file := must(os.Create(filepath.Join(t.TempDir(), "forged.so")))
	contents, end := slices.Clone(original), uint64(len(original))
	for _, f := range forgeries {
		header := contents[int(order.Uint64(contents[tableAt:]))+headerSize*slices.Index(parsed.Sections, parsed.Section(f.name)):]
		size := max(f.size, uint64(len(f.data)))
		order.PutUint64(header[flagsAt:], uint64(f.flags))
		order.PutUint64(header[offsetAt:], end)
		order.PutUint64(header[sizeAt:], size)
		must(file.WriteAt(f.data, int64(end)))
		end += size
	}
	must(file.WriteAt(contents, 0))
	must(0, errors.Join(file.Truncate(int64(end)), file.Close()))
	return file.Name()
}

func encode(values ...any) (data []byte) {
	for _, value := range values {
		data = must(binary.Append(data, binary.LittleEndian, value))
	}
	return data
}

func deflated(claimed uint64, data []byte) []byte {
	buffer := bytes.NewBuffer(encode(elf.Chdr64{Type: uint32(elf.COMPRESS_ZLIB), Size: claimed}))
	writer := zlib.NewWriter(buffer)
	must(writer.Write(data))
	must(0, writer.Close())
	return buffer.Bytes()
}

// unit4 is a unit of DWARF 4 whose abbreviations are at offset zero.
func unit4(entries ...byte) []byte {
	return encode(uint32(7+len(entries)), uint16(4), uint32(0), uint8(8), entries)
}

// slowUnits are forgeries of a megabyte that take a whole job: each unit goes through one long list of ranges.
var slowUnits = []forgery{
	{name: ".debug_abbrev", data: []byte{1, 0x11, 0, 0x55, 0x17, 0, 0, 0}},
	{name: ".debug_info", data: bytes.Repeat(encode(uint32(13), uint16(5), uint8(1), uint8(8), uint32(0), uint8(1), uint32(0)), 1000)},
	{name: ".debug_rnglists", data: append(bytes.Repeat(encode(uint8(5), uint64(1)), 1<<17), 0)},
}

func TestHostileFilesMeetABound(t *testing.T) {
	original := must(os.ReadFile(compile(t, "-gdwarf-5")))
	outer, _ := must(Parse(InMemory(original))).Lookup("outer")
	section := func(name string) []byte {
		return must(must(elf.NewFile(bytes.NewReader(original))).Section(name).Data())
	}
	// A line table's list of folders begins with the number and the forms of its fields, and its length.
	const folderCountAt = 33
	endlessFolders := slices.Concat(section(".debug_line")[:folderCountAt-1], []byte{0x19}, binary.AppendUvarint(nil, 1<<40), section(".debug_line")[folderCountAt+6:])

	for want, forgeries := range map[string][]forgery{
		".debug_info is over 4 GiB":       {{name: ".debug_info", data: section(".debug_info"), size: 24 << 30}},
		".debug_line is over 4 GiB":       {{name: ".debug_line", data: section(".debug_line"), size: 24 << 30}},
		"128 million steps":               slowUnits,
		"over 128 million steps":          {{name: ".debug_info", size: 3 << 30}},
		"takes over 128 million steps":    {{name: ".debug_line", data: endlessFolders}},
		"over 65,536 items":               {{name: ".debug_abbrev", data: append([]byte{1, 0x11, 0}, bytes.Repeat([]byte{3, 0x19}, 1<<20)...)}},
		"is over 64 KiB":                  {{name: ".debug_line_str", data: bytes.Repeat([]byte{'a'}, 1<<20), size: 2 << 20}},
		"over 24 MiB when inflated":       {{name: ".debug_info", data: deflated(1<<40, nil), flags: elf.SHF_COMPRESSED}},
		"inflate .debug_str":              {{name: ".debug_str", data: deflated(maxInflated, []byte("short")), flags: elf.SHF_COMPRESSED}},
		"over a million symbols":          {{name: ".symtab", size: 24 << 30}},
		"256 MiB of names":                {{name: ".strtab", size: 24 << 30}},
		"section names are over 1 MiB":    {{name: ".shstrtab", size: 24 << 30}},
		"over a million units or ranges":  {slowUnits[0], slowUnits[1], {name: ".debug_rnglists", data: append(bytes.Repeat([]byte{4, 1, 2}, 1<<11), 0)}},
		".debug_info is malformed":        {{name: ".debug_info", data: unit4(99)}},
		".debug_info has the unknown ver": {{name: ".debug_info", data: encode(uint32(2), uint16(9))}},
	} {
		t.Run(want, func(t *testing.T) {
			source := must(os.Open(forge(t, original, forgeries...)))
			defer source.Close() //nolint:errcheck // only read
			allowance := NewAllowance()
			if strings.HasSuffix(want, "steps") {
				allowance.jobSteps /= 32 // endless work meets any bound, and this one sooner
			}
			rig.AllocatesAtMost(t, memoryCap, func() {
				file, err := parse(source, &Cache{}, allowance)
				if err == nil {
					err = examine(t, file, outer.Address)
				}
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestHostileUnwindRulesMeetABound(t *testing.T) {
	original := must(os.ReadFile(compile(t)))
	parsed, order := must(elf.NewFile(bytes.NewReader(original))), binary.LittleEndian
	index := parsed.Section(".eh_frame_hdr").Offset

	crowded := slices.Clone(original)
	order.PutUint32(crowded[index+8:], 1<<31)
	if err := must(Parse(InMemory(crowded))).Site(1).RulesError; !errors.Is(err, cfi.ErrTooMany) {
		t.Errorf("a crowded index gave %v", err)
	}

	// Without an index, each of many functions has the reader go through one long CIE.
	rules := encode(uint32(50_010), uint32(0), uint8(1), bytes.Repeat([]byte{'z'}, 50_000), []byte{0, 1, 1, 16, 0})
	for range 1000 {
		rules = append(rules, encode(uint32(21), uint32(len(rules)+4), uint64(1), uint64(1), uint8(0))...)
	}
	file := must(Parse(InMemory(slices.Concat(original, rules))))
	file.segments = []elf.Prog64{{Type: uint32(elf.PT_LOAD), Filesz: 1 << 40}}
	file.sections[".eh_frame"] = elf.Section64{Addr: uint64(len(original)), Size: uint64(len(rules))}
	file.allowance.jobSteps /= 32
	if err := file.Site(2).RulesError; !errors.Is(err, errLongJob) {
		t.Errorf("a long scan gave %v", err)
	}
}

func TestHostileNamesAreDemangledWithinTheCap(t *testing.T) {
	// Each argument of the template is twice the one before it.
	doubling := "1AIiiE"
	for i := range int64(200) {
		before := strings.ToUpper(strconv.FormatInt(i+1, 36))
		doubling += "S0_IS" + before + "_S" + before + "_E"
	}
	file := &File{allowance: NewAllowance()}
	for _, symbol := range []string{
		"_Z1fI" + doubling + "Ev", "_ZZ1fI" + doubling + "EvS50_E1x", "_ZZ1fI" + doubling + "EvDpS50_E1x", "_ZZ1fI" + doubling + "ES50_T_E1x",
		"_ZN1BI" + doubling + "EcvS50_IiEEv", "_Z1fI" + strings.Repeat("P", 4000) + "iEv",
	} {
		rig.AllocatesAtMost(t, memoryCap, func() {
			if name := file.readable(symbol); name == "" || len(name) > 1<<maxNameBits {
				t.Errorf("got %d bytes", len(name))
			}
		})
	}
}

func TestManyHostileFilesOverdrawOnlyTheirProcess(t *testing.T) {
	var cache Cache
	original := must(os.ReadFile(compile(t, "-gdwarf-5", "-Wl,--build-id=none")))
	outer, _ := must(Parse(InMemory(original))).Lookup("outer")
	// Each is charged for inflating, and fails before it has taken the time.
	costly := forgery{name: ".debug_info", data: deflated(maxInflated, nil), flags: elf.SHF_COMPRESSED}
	allowance, read := NewAllowance(), 0
	for range 100 {
		if _, err := open(t, &cache, allowance, forge(t, original, costly)).Calls(outer.Address); !errors.Is(err, ErrAllowance) {
			read++
		}
	}
	if fit := burstSteps / maxInflated; read < fit || read > 2*fit {
		t.Errorf("%d files were read, and the allowance is for %d", read, fit)
	}
	expectWhole(t, open(t, &cache, NewAllowance(), forge(t, original)), outer.Address)
}

// closingSource stops a cache in the middle of a file's reading, and counts the reads after that.
type closingSource struct {
	Source
	cache *Cache
	reads int
}

const readsBeforeClose = 100

func (s *closingSource) ReadAt(p []byte, offset int64) (int, error) {
	s.reads++
	if s.reads == readsBeforeClose {
		s.cache.Stop()
	}
	return s.Source.ReadAt(p, offset)
}

func TestCloseEndsWorkAtOnce(t *testing.T) {
	forged := must(os.ReadFile(forge(t, must(os.ReadFile(compile(t, "-gdwarf-5"))), slowUnits...)))
	source := &closingSource{Source: InMemory(forged), cache: &Cache{}}
	_, err := must(source.cache.Open(source, "/forged.so", NewAllowance(), nothing)).Calls(1)
	if !errors.Is(err, os.ErrClosed) || source.reads != readsBeforeClose {
		t.Errorf("got %v after %d reads", err, source.reads)
	}
}

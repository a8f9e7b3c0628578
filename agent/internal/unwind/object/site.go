package object

import (
	"debug/elf"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/ianlancetaylor/demangle"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// Site is what a file says about one address in its code. It does not change, and holds no file.
type Site struct {
	Address uint64
	// Row is nil if the address has no unwind rules.
	Row *cfi.Row
	// Symbol is the linker's name for the function and Function a person's. Both may be empty.
	Symbol, Function string
	// RulesError and SymbolsError say why the file's tables could not be read, if so.
	RulesError, SymbolsError error
}

// Site describes an address. For a return address, ask about the byte before it.
func (f *File) Site(addr uint64) *Site {
	site, err := cached(f, "site", addr, func() (*Site, int, error) {
		site := &Site{Address: addr}
		rules, err := f.rules()
		site.Row, _ = rules.Row(image{&job{file: f}}, addr) // the walk says so if it cannot go on
		if site.Row == nil {
			site.RulesError = err
		}
		_, site.SymbolsError = f.symbols()
		if symbol, ok := f.SymbolAt(addr); ok {
			site.Symbol, site.Function = symbol.Name, f.readable(symbol.Name)
		}
		return site, int(unsafe.Sizeof(*site)) + len(site.Symbol) + len(site.Function) + site.Row.Size(), nil
	})
	if err != nil {
		return &Site{Address: addr, RulesError: err}
	}
	return site
}

func (f *File) rules() (cfi.Table, error) {
	return cached(f, "rules", 0, func() (cfi.Table, int, error) {
		loaded := image{&job{file: f}}
		if i := slices.IndexFunc(f.segments, isUnwindIndex); i >= 0 {
			table, err := cfi.NewTable(loaded, f.segments[i].Vaddr)
			if err == nil || errors.Is(err, cfi.ErrTooMany) {
				return table, table.Size(), err
			}
		}
		table, err := cfi.ScanTable(loaded, f.sections[".eh_frame"].Addr, f.sections[".eh_frame"].Size)
		return table, table.Size(), err
	})
}

func isUnwindIndex(segment elf.Prog64) bool { return elf.ProgType(segment.Type) == elf.PT_GNU_EH_FRAME }

// image reads a file by address. Like the loader, it takes a segment to begin on a page boundary.
type image struct{ *job }

func (i image) ReadAt(p []byte, addr int64) (int, error) {
	for _, segment := range i.file.segments {
		slack := segment.Vaddr % 4096
		if isLoaded(segment) && uint64(addr)+slack-segment.Vaddr < slack+segment.Filesz {
			return i.job.ReadAt(p, addr+int64(segment.Off-segment.Vaddr))
		}
	}
	return 0, io.EOF
}

// clone matches what compilers add to the name of a function that they split or specialize.
var clone = regexp.MustCompile(`(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|abi0)(\.\d+)?)+$`)

// maxNameBits is the logarithm of the bytes that are kept of a function's name.
const maxNameBits = 9

// readable demangles a name, and cuts it to valid text of a bounded length.
func (f *File) readable(symbol string) string {
	const stepsPerByte = 32
	f.allowance.charge(stepsPerByte * len(symbol))
	name := symbol
	if len(name) <= maxSymbolName {
		if strings.Contains(name, ".") { // few do, and the pattern is slow
			name = clone.ReplaceAllString(name, "")
		}
		name = demangled(name)
	}
	return strings.ToValidUTF8(strings.Clone(name[:min(len(name), 1<<maxNameBits)]), "\uFFFD")
}

// demangled returns a name as it is if it cannot be demangled.
func demangled(symbol string) (name string) {
	defer func() {
		if recover() != nil {
			name = symbol
		}
	}()
	return demangle.Filter(symbol, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(maxNameBits))
}

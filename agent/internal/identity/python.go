package identity

import (
	"debug/elf"
	"fmt"
)

// pythonVersion reads Py_Version, which CPython exports from 3.11.
func pythonVersion(file *elf.File) string {
	const maxTable = 4 << 20
	for _, section := range file.Sections {
		table := section.Type == elf.SHT_DYNSYM || section.Type == elf.SHT_STRTAB && section.Flags&elf.SHF_ALLOC != 0
		if table && section.Size > maxTable {
			return ""
		}
	}
	symbols, _ := file.DynamicSymbols()
	for _, symbol := range symbols {
		if symbol.Name != "Py_Version" || int(symbol.Section) >= len(file.Sections) {
			continue
		}
		section := file.Sections[symbol.Section]
		var version [4]byte // release level, micro, minor, major
		if _, err := section.ReadAt(version[:], int64(symbol.Value-section.Addr)); err == nil && version[3] == 3 {
			return fmt.Sprintf("%d.%d.%d", version[3], version[2], version[1])
		}
	}
	return ""
}

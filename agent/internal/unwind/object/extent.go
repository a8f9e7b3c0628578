package object

import "debug/elf"

// End returns the address just past all that is loaded from the file.
func (f *File) End() (end uint64) {
	for _, segment := range f.elf.Progs {
		if segment.Type == elf.PT_LOAD {
			end = max(end, segment.Vaddr+segment.Memsz)
		}
	}
	return end
}

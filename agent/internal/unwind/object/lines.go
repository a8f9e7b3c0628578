package object

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"github.com/loopscope/loopscope/agent/internal/unwind/lines"
)

const (
	// maxSection is as far as DWARF's usual offsets reach.
	maxSection = 4 << 30
	// maxInflated bounds the compressed DWARF of one file, which must be held in memory.
	maxInflated = 24 << 20
)

var errInflated = errors.New("its compressed DWARF is over 24 MiB when inflated")

// Calls returns the source lines of an address, innermost inlined function first. It returns none
// and no error if the file has no lines for it. File names are whole, and may hold anything.
func (f *File) Calls(addr uint64) ([]lines.Call, error) {
	return cached(f, "calls", addr, func() (calls []lines.Call, size int, err error) {
		if f.has(lines.GoTable) {
			calls, err = f.goCalls(addr)
		} else {
			calls, err = f.dwarfCalls(addr)
		}
		for i, call := range calls {
			calls[i].Function = f.readable(call.Function)
			size += int(unsafe.Sizeof(call)) + len(calls[i].Function) + len(call.File)
		}
		return calls, size, err
	})
}

func (f *File) goCalls(addr uint64) ([]lines.Call, error) {
	start := f.sections[".text"].Addr
	if symbol, ok := f.Lookup("runtime.text"); ok {
		start = symbol.Address
	} else if f.has(".eh_frame") {
		return nil, nil // linked with C, which comes first in .text by an amount not known
	}
	return f.lineReader(f).GoCalls(addr, start)
}

// dwarfCalls gives the reason for an index that is not whole only if that costs the address something.
func (f *File) dwarfCalls(addr uint64) ([]lines.Call, error) {
	holder := cmp.Or(f.debug, f)
	index, err := cached(f, "units", 0, func() (*lines.Index, int, error) {
		index, err := f.lineReader(holder).Index()
		return index, index.Size(), err
	})
	if index == nil {
		return nil, err
	}
	offset, found := index.UnitAt(addr)
	f.allowance.charge(index.Size() / 256) // for the search
	if !found {
		return nil, err
	}
	unit, unitErr := cached(f, "unit", offset, func() (*lines.Unit, int, error) {
		unit, err := f.lineReader(holder).Unit(offset)
		return unit, unit.Size(), err
	})
	if unit == nil {
		return nil, unitErr
	}
	f.allowance.charge(unit.Size() / 256)
	calls, err := f.lineReader(holder).Calls(index, unit, addr)
	if len(calls) == 0 || calls[0].Function == "" {
		err = cmp.Or(err, unitErr)
	}
	return calls, err
}

// lineReader starts a job on the line tables in holder, which is f or its debug file.
func (f *File) lineReader(holder *File) *lines.Reader {
	j := &job{file: holder}
	return lines.NewReader(func(name string) (*io.SectionReader, error) {
		if !isCompressed(holder.sections[name]) {
			if holder.sections[name].Size > maxSection {
				return nil, fmt.Errorf("%s is over 4 GiB", name)
			}
			return holder.sectionIn(j, name), nil
		}
		inflated, err := cached(f, "inflated", 0, holder.inflate)
		return io.NewSectionReader(bytes.NewReader(inflated[name]), 0, int64(len(inflated[name]))), err
	}, j.Spend)
}

func isCompressed(section elf.Section64) bool {
	return elf.SectionFlag(section.Flags)&elf.SHF_COMPRESSED != 0
}

// inflate returns all compressed DWARF sections by name, and their size. It inflates none if they are too large.
func (f *File) inflate() (map[string][]byte, int, error) {
	headers, total := map[string]elf.Chdr64{}, 0
	for name, section := range f.sections {
		if !isCompressed(section) || !strings.HasPrefix(name, ".debug_") {
			continue
		}
		header, err := readRecords[elf.Chdr64](f, section.Off, 1)
		if err != nil {
			return nil, 0, fmt.Errorf("inflate %s: %w", name, err)
		}
		if header[0].Size > uint64(maxInflated-total) {
			return nil, 0, errInflated
		}
		headers[name] = header[0]
		total += int(header[0].Size)
	}
	inflated, j := map[string][]byte{}, &job{file: f}
	for name, header := range headers {
		inflated[name] = make([]byte, header.Size)
		if err := inflateSection(j, name, elf.CompressionType(header.Type), inflated[name]); err != nil {
			return nil, 0, fmt.Errorf("inflate %s: %w", name, err)
		}
	}
	return inflated, total, nil
}

func inflateSection(j *job, name string, method elf.CompressionType, into []byte) error {
	// Compressed bytes can take time and yield nothing, so they are paid for too.
	const stepsPerByte = 8
	section, headerSize := j.file.sectionIn(j, name), int64(binary.Size(elf.Chdr64{}))
	if err := j.Spend(len(into) + stepsPerByte*int(min(section.Size(), maxInflated))); err != nil {
		return err
	}
	compressed := io.NewSectionReader(section, headerSize, maxInflated)
	var reader io.Reader
	switch method {
	case elf.COMPRESS_ZLIB:
		decoder, err := zlib.NewReader(compressed)
		if err != nil {
			return err
		}
		reader = decoder
	case elf.COMPRESS_ZSTD:
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(8<<20))
		if err != nil {
			return err
		}
		defer decoder.Close()
		reader = decoder
	default:
		return fmt.Errorf("unknown compression %d", method)
	}
	_, err := io.ReadFull(reader, into)
	return err
}

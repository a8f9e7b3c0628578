package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Build is what the code of one build of libuv says. Addresses are the file's own.
type Build struct {
	run  *run
	pool *poolCode
	// RunError says why phases cannot be told apart, and PoolError why jobs cannot be timed.
	RunError, PoolError error
}

// Analyze reads the libuv in a file, for an architecture named as in GOARCH.
func Analyze(file *object.File, arch string) *Build {
	var b Build
	t := &text{file: file, arch: arch, decoded: map[uint64]code.Function{}}
	b.run, b.RunError = analyzeRun(t)
	b.pool, b.PoolError = analyzePool(t)
	return &b
}

// buildOf analyzes a file once, however many processes have mapped it.
func buildOf(file *object.File) *Build {
	return object.Derive(file, func() *Build { return Analyze(file, runtime.GOARCH) })
}

// The file is untrusted, so these bound the work. libuv's largest function is a fifth of the size.
const (
	maxFunctionSize = 32 << 10
	maxFunctions    = 512
)

// text decodes a file's functions.
type text struct {
	file    *object.File
	arch    string
	decoded map[uint64]code.Function
}

func (t *text) named(name string) (code.Function, error) {
	symbol, ok := t.file.Lookup(name)
	if !ok {
		return nil, fmt.Errorf("there is no symbol %s", name)
	}
	f, err := t.decode(symbol.Address, symbol.Size)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", name, err)
	}
	return f, nil
}

// at returns the function that begins at an address, or that the linker's slot there points to.
// It returns nil if there is none or it is unreadable.
func (t *text) at(address uint64) code.Function {
	f, known := t.decoded[address]
	if known || len(t.decoded) >= maxFunctions {
		return f
	}
	if symbol, ok := t.file.SymbolAt(address); ok && symbol.Address == address && symbol.Offset != 0 {
		f, _ = t.decode(address, symbol.Size)
	} else if row := t.file.Site(address).Row; row != nil && row.Start == address {
		f, _ = t.decode(row.Start, row.End-row.Start)
	} else if slot := make([]byte, 8); t.file.Read(address, slot) == nil {
		t.decoded[address] = nil
		f = t.at(binary.LittleEndian.Uint64(slot))
	}
	t.decoded[address] = f
	return f
}

func (t *text) decode(address, size uint64) (code.Function, error) {
	if size == 0 || size > maxFunctionSize {
		return nil, errors.New("implausible size")
	}
	bytes := make([]byte, size)
	if err := t.file.Read(address, bytes); err != nil {
		return nil, err
	}
	return code.Decode(t.arch, address, bytes)
}

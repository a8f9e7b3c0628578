package capture

import (
	"encoding/binary"
	"runtime"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
)

// Marks in a list of DWARF register numbers.
const (
	skip = -1
	pc   = -2
)

// registerLayout says in which order the kernel lays out a thread's registers.
type registerLayout struct {
	arch *cfi.Arch
	// perfMask selects the registers of a perf sample, and perf lists them.
	perfMask uint64
	perf     []int
	// saved lists struct pt_regs.
	saved []int
}

var arm64Order = []int{
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, pc,
}

var host = map[string]registerLayout{
	"amd64": {
		arch:     cfi.AMD64,
		perfMask: 0xff01ff,
		perf:     []int{0, 3, 2, 1, 4, 5, 6, 7, pc, 8, 9, 10, 11, 12, 13, 14, 15},
		saved:    []int{15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, skip, pc, skip, skip, 7},
	},
	"arm64": {arch: cfi.ARM64, perfMask: 1<<33 - 1, perf: arm64Order, saved: arm64Order},
}[runtime.GOARCH]

// Arch is this machine's architecture, or nil if it is not supported.
var Arch = host.arch

// decode reads registers that the kernel has laid out in an order.
func decode(order []int, raw []byte) (regs cfi.Registers) {
	for i, column := range order {
		switch value := binary.LittleEndian.Uint64(raw[8*i:]); column {
		case pc:
			regs.PC = value
		case skip:
		default:
			regs.Set(column, value)
		}
	}
	return regs
}

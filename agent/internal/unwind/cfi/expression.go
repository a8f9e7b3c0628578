package cfi

import (
	"bytes"

	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

const maxExpression = 64

// readExpression reads a DWARF expression after its length. Of one over maxExpression it returns nothing.
func readExpression(c *paged.Cursor) (code []byte) {
	length := c.ULEB()
	if length > maxExpression {
		c.Skip(length)
		return nil
	}
	for range length {
		code = append(code, c.Byte())
	}
	return code
}

// evaluate runs a DWARF expression on a stack that starts with the given values. It knows the
// straight-line operations that compilers, linkers and hand-written assembly put in unwind rules.
func evaluate(code []byte, regs *Registers, mem Memory, stack ...uint64) (result uint64, valid bool) {
	defer paged.Catch(new(error))
	size := uint64(len(code))
	c := paged.NewSection("an expression", bytes.NewReader(code), size, paged.SmallPage, &paged.Meter{}).From(0) // too short to be paid for
	pop := func() (top uint64) {
		if len(stack) == 0 {
			c.Malformed()
		}
		top, stack = stack[len(stack)-1], stack[:len(stack)-1]
		return top
	}
	for c.At < size {
		value, ok := uint64(0), true
		switch op := c.Byte(); {
		case op == 0x06: // deref
			value, ok = mem.Word(pop())
		case op >= 0x08 && op <= 0x0f && op%2 == 0: // const1u to const8u
			value = c.Fixed(1 << ((op - 8) / 2))
		case op >= 0x08 && op <= 0x0f: // const1s to const8s
			value = uint64(c.Signed(1 << ((op - 8) / 2)))
		case op == 0x10: // constu
			value = c.ULEB()
		case op == 0x11: // consts
			value = uint64(c.SLEB())
		case op == 0x13: // drop
			pop()
			continue
		case op == 0x23: // plus_uconst
			value = pop() + c.ULEB()
		case op >= 0x30 && op <= 0x4f: // lit
			value = uint64(op - 0x30)
		case op >= 0x70 && op <= 0x8f: // breg
			value, ok = regs.Get(int(op - 0x70))
			value += uint64(c.SLEB())
		default:
			right := pop()
			value, ok = combine(op, pop(), right)
		}
		if !ok {
			return 0, false
		}
		stack = append(stack, value)
	}
	return pop(), size > 0
}

// combine applies an operation that takes two values.
func combine(op byte, a, b uint64) (uint64, bool) {
	switch op {
	case 0x1a:
		return a & b, true
	case 0x1c:
		return a - b, true
	case 0x1e:
		return a * b, true
	case 0x21:
		return a | b, true
	case 0x22:
		return a + b, true
	case 0x24:
		return a << b, true
	case 0x25:
		return a >> b, true
	case 0x2a: // ge
		if int64(a) >= int64(b) {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

package cfi

// evaluate runs a DWARF expression on a stack that starts with the given values. It knows the
// straight-line operations that compilers, linkers and hand-written assembly put in unwind rules.
func evaluate(code []byte, regs *Registers, mem Memory, stack ...uint64) (uint64, bool) {
	r := reader{data: code}
	pop := func() (top uint64) {
		if len(stack) == 0 {
			r.fail()
			return 0
		}
		top, stack = stack[len(stack)-1], stack[:len(stack)-1]
		return top
	}
	for len(r.data) > 0 {
		value, ok := uint64(0), true
		switch op := r.byte(); {
		case op == 0x06: // deref
			value, ok = mem.Word(pop())
		case op >= 0x08 && op <= 0x0f && op%2 == 0: // const1u to const8u
			value = r.fixed(1 << ((op - 8) / 2))
		case op >= 0x08 && op <= 0x0f: // const1s to const8s
			value = r.signed(1 << ((op - 8) / 2))
		case op == 0x10:
			value = r.uleb()
		case op == 0x11:
			value = uint64(r.sleb())
		case op == 0x13: // drop
			pop()
			continue
		case op == 0x23: // plus_uconst
			value = pop() + r.uleb()
		case op >= 0x30 && op <= 0x4f: // lit
			value = uint64(op - 0x30)
		case op >= 0x70 && op <= 0x8f: // breg
			value, ok = regs.Get(int(op - 0x70))
			value += uint64(r.sleb())
		default:
			right := pop()
			value, ok = combine(op, pop(), right)
		}
		if !ok {
			return 0, false
		}
		stack = append(stack, value)
	}
	result := pop()
	return result, !r.bad
}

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
	case 0x2a:
		if int64(a) >= int64(b) {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

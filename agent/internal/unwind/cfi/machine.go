package cfi

import (
	"github.com/loopscope/loopscope/agent/internal/unwind/paged"
)

type ruleKind uint8

const (
	unchanged ruleKind = iota
	undefined
	atOffset     // saved at CFA+offset
	isOffset     // equal to CFA+offset
	inRegister   // equal to register+offset
	atExpression // saved where the expression says
	isExpression
)

// rule says how to get one of the caller's registers, or the canonical frame address (CFA).
type rule struct {
	kind       ruleKind
	column     uint8
	register   uint64
	offset     int64
	expression []byte
}

type state struct {
	cfa      rule
	cfaSince uint64 // the address from which the CFA has counted from its register
	columns  [Columns]rule
}

const maxRemembered = 16

// machine runs a function's CFA instructions up to target.
type machine struct {
	cie
	state
	initial    state
	remembered []state
	at, target uint64
}

func (m *machine) set(column uint64, r rule) {
	if column < Columns { // the rest are vector registers
		m.columns[column] = r
	}
}

func (m *machine) restore(column uint64) {
	if column < Columns {
		m.columns[column] = m.initial.columns[column]
	}
}

func (m *machine) defineCFA(register uint64, offset int64) {
	m.cfa, m.cfaSince = rule{kind: inRegister, register: register, offset: offset}, m.at
}

// run follows the instructions from c to end, or until they are past the target.
func (m *machine) run(c *paged.Cursor, end uint64) {
	for c.At < end && m.at <= m.target {
		switch op := c.Byte(); op >> 6 {
		case 1: // advance_loc
			m.at += uint64(op&0x3f) * m.codeAlign
		case 2: // offset
			m.set(uint64(op&0x3f), rule{kind: atOffset, offset: int64(c.ULEB()) * m.dataAlign})
		case 3: // restore
			m.restore(uint64(op & 0x3f))
		default:
			m.extended(op, c)
		}
	}
}

func (m *machine) extended(op byte, c *paged.Cursor) {
	switch op {
	case 0x00, 0x2d: // nop; negate_ra_state, since return addresses are always stripped
	case 0x01: // set_loc
		m.at = readPointer(c, m.encoding)
	case 0x02, 0x03, 0x04: // advance_loc1, 2, 4
		m.at += c.Fixed(1<<(op-2)) * m.codeAlign
	case 0x05: // offset_extended
		m.set(c.ULEB(), rule{kind: atOffset, offset: int64(c.ULEB()) * m.dataAlign})
	case 0x06: // restore_extended
		m.restore(c.ULEB())
	case 0x07: // undefined
		m.set(c.ULEB(), rule{kind: undefined})
	case 0x08: // same_value
		m.set(c.ULEB(), rule{kind: unchanged})
	case 0x09: // register
		m.set(c.ULEB(), rule{kind: inRegister, register: c.ULEB()})
	case 0x0a: // remember_state
		if len(m.remembered) == maxRemembered {
			c.Malformed()
		}
		c.Charge(Columns)
		m.remembered = append(m.remembered, m.state)
	case 0x0b: // restore_state
		last := len(m.remembered) - 1
		if last < 0 {
			c.Malformed()
		}
		m.state, m.remembered = m.remembered[last], m.remembered[:last]
	case 0x0c: // def_cfa
		m.defineCFA(c.ULEB(), int64(c.ULEB()))
	case 0x0d: // def_cfa_register
		m.defineCFA(c.ULEB(), m.cfa.offset)
	case 0x0e: // def_cfa_offset
		m.cfa.offset = int64(c.ULEB())
	case 0x0f: // def_cfa_expression; a later def_cfa_register goes back to the old offset
		m.cfa.kind, m.cfa.expression = isExpression, readExpression(c)
	case 0x10: // expression
		m.set(c.ULEB(), rule{kind: atExpression, expression: readExpression(c)})
	case 0x11: // offset_extended_sf
		m.set(c.ULEB(), rule{kind: atOffset, offset: c.SLEB() * m.dataAlign})
	case 0x12: // def_cfa_sf
		m.defineCFA(c.ULEB(), c.SLEB()*m.dataAlign)
	case 0x13: // def_cfa_offset_sf
		m.cfa.offset = c.SLEB() * m.dataAlign
	case 0x14: // val_offset
		m.set(c.ULEB(), rule{kind: isOffset, offset: int64(c.ULEB()) * m.dataAlign})
	case 0x15: // val_offset_sf
		m.set(c.ULEB(), rule{kind: isOffset, offset: c.SLEB() * m.dataAlign})
	case 0x16: // val_expression
		m.set(c.ULEB(), rule{kind: isExpression, expression: readExpression(c)})
	case 0x2e: // GNU_args_size
		c.ULEB()
	default:
		c.Malformed()
	}
}

// row returns the rules that are in force.
func (m *machine) row(start, end uint64) *Row {
	row := &Row{Start: start, End: end, Signal: m.signal, cfa: m.cfa, cfaSince: m.cfaSince, returnColumn: int(m.returnColumn)}
	for column, r := range m.columns {
		if r.kind != unchanged {
			r.column = uint8(column)
			row.rules = append(row.rules, r)
		}
	}
	return row
}

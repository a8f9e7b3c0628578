package cfi

import "bytes"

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
	cfaSince uint64
	columns  [Columns]rule
}

const maxRemembered = 16

// machine runs a function's CFA instructions up to target.
type machine struct {
	common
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

func (m *machine) run(r *reader) {
	for len(r.data) > 0 && m.at <= m.target {
		switch op := r.byte(); op >> 6 {
		case 1: // advance_loc
			m.at += uint64(op&0x3f) * m.codeAlign
		case 2: // offset
			m.set(uint64(op&0x3f), rule{kind: atOffset, offset: int64(r.uleb()) * m.dataAlign})
		case 3:
			m.restore(uint64(op & 0x3f))
		default:
			m.extended(op, r)
		}
	}
}

func (m *machine) extended(op byte, r *reader) {
	switch op {
	case 0x00, 0x2d: // nop; negate_ra_state, since return addresses are always stripped
	case 0x01: // set_loc
		m.at = r.pointer(m.encoding)
	case 0x02, 0x03, 0x04: // advance_loc1, 2, 4
		m.at += r.fixed(1<<(op-2)) * m.codeAlign
	case 0x05: // offset_extended
		m.set(r.uleb(), rule{kind: atOffset, offset: int64(r.uleb()) * m.dataAlign})
	case 0x06:
		m.restore(r.uleb())
	case 0x07:
		m.set(r.uleb(), rule{kind: undefined})
	case 0x08:
		m.set(r.uleb(), rule{kind: unchanged})
	case 0x09:
		m.set(r.uleb(), rule{kind: inRegister, register: r.uleb()})
	case 0x0a: // remember_state
		if m.remembered = append(m.remembered, m.state); len(m.remembered) > maxRemembered {
			r.fail()
		}
	case 0x0b: // restore_state
		last := len(m.remembered) - 1
		if last < 0 {
			r.fail()
			return
		}
		m.state, m.remembered = m.remembered[last], m.remembered[:last]
	case 0x0c:
		m.defineCFA(r.uleb(), int64(r.uleb()))
	case 0x0d:
		m.defineCFA(r.uleb(), m.cfa.offset)
	case 0x0e:
		m.cfa.offset = int64(r.uleb())
	case 0x0f: // def_cfa_expression; a later def_cfa_register goes back to the old offset
		m.cfa.kind, m.cfa.expression = isExpression, r.take(r.uleb())
	case 0x10:
		m.set(r.uleb(), rule{kind: atExpression, expression: r.take(r.uleb())})
	case 0x11: // offset_extended_sf
		m.set(r.uleb(), rule{kind: atOffset, offset: r.sleb() * m.dataAlign})
	case 0x12:
		m.defineCFA(r.uleb(), r.sleb()*m.dataAlign)
	case 0x13:
		m.cfa.offset = r.sleb() * m.dataAlign
	case 0x14:
		m.set(r.uleb(), rule{kind: isOffset, offset: int64(r.uleb()) * m.dataAlign})
	case 0x15:
		m.set(r.uleb(), rule{kind: isOffset, offset: r.sleb() * m.dataAlign})
	case 0x16:
		m.set(r.uleb(), rule{kind: isExpression, expression: r.take(r.uleb())})
	case 0x2e: // GNU_args_size
		r.uleb()
	default:
		r.fail()
	}
}

const maxExpression = 64

// row keeps what is needed of the state, and nothing of the record that it came from.
func (m *machine) row(start, end uint64) *Row {
	detach := func(r rule) rule {
		if len(r.expression) > maxExpression {
			return rule{kind: isExpression, column: r.column} // fails when evaluated
		}
		r.expression = bytes.Clone(r.expression)
		return r
	}
	row := &Row{
		Start: start, End: end, Signal: m.signal,
		cfa: detach(m.cfa), cfaSince: m.cfaSince, returnColumn: int(m.returnColumn),
	}
	for column, r := range m.columns {
		if r.kind != unchanged {
			r.column = uint8(column)
			row.rules = append(row.rules, detach(r))
		}
	}
	return row
}

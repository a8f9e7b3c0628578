package v8

import (
	"cmp"

	"github.com/loopscope/loopscope/instrument"
)

const maxName, maxPath = 256, 1024

const anonymous = "(anonymous)"

// describe names a call. Where its line is not known, it gives the function's first.
func (r *Reader) describe(h heap, c call) instrument.Frame {
	name, start := h.function(c.shared)
	frame := instrument.Frame{Function: cmp.Or(name, anonymous)}
	holder := h.field(c.shared, h.sharedScript)
	source := h.as(holder, h.script)
	if source == 0 && h.major == 11 {
		const debugInfoScript = 24
		source = h.as(h.field(holder, debugInfoScript), h.script)
	}
	if source == 0 {
		return frame
	}
	offset := c.offset()
	if offset < 0 {
		offset = start
	}
	r.locate(&frame, h, source, offset, start)
	return frame
}

// function returns a function's name, and its offset in its script or -1.
func (h heap) function(shared value) (name string, start int) {
	scope := h.field(shared, h.sharedName)
	if h.kind(scope) != h.scopeInfo {
		return h.text(scope, maxName), -1
	}

	// A ScopeInfo is flags and two counts, then optional parts in a fixed order.
	const (
		savedClassVariable = 1 << 10
		functionVariable   = 3 << 12
		inferredName       = 1 << 14 // set for functions and for nothing else
		maxInlineNames     = 75
	)
	slot := func(i uint64) value { return h.field(scope, 8+8*i) }
	flags, locals := uint64(slot(0)), uint64(slot(2).small())
	if h.major < 13 {
		flags >>= 32
	}
	if flags&inferredName == 0 {
		return "(top level)", 0
	}
	next := h.scopeLocals + 2*locals
	if locals >= maxInlineNames {
		next = h.scopeLocals + 1 + locals
	}
	if flags&savedClassVariable != 0 {
		next++
	}
	if flags&functionVariable != 0 {
		name, next = h.text(slot(next), maxName), next+2
	}
	if name == "" {
		name = h.text(slot(next), maxName)
	}
	first := slot(3)
	if h.major < 13 {
		first = slot(next + 1)
	}
	if !first.isSmall() {
		return name, -1
	}
	return name, first.small()
}

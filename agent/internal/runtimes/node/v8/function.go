package v8

import (
	"cmp"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

const maxName = 256

// appendCall names a call. Where its line is not known, it gives the function's first.
// It leaves out V8's own closures and the wrappers of WebAssembly's exports.
func (s *Stack) appendCall(frames []instrument.Frame, c call) []instrument.Frame {
	h := s.heap
	name, start := h.function(c.shared)
	frame := instrument.Frame{Function: cmp.Or(name, "(anonymous)")}
	object := h.scriptOf(c.shared)
	if object == 0 {
		if name == "" {
			return frames
		}
		return append(frames, frame)
	}
	source := h.field(object, scriptSource)
	script := s.script(object)
	frame.File = script.file
	if strings.HasPrefix(script.file, "wasm:") {
		return frames
	}
	offset := c.offset()
	if offset < 0 {
		offset = start
	}
	at, ok := script.position(h, source, offset)
	if !ok {
		return append(frames, frame)
	}
	frame.Line = max(at.Line+script.firstLine, 0)
	if script.mapURL != "" {
		generated := generatedFrame{index: len(frames), sourceMap: s.requestMap(script, source), at: at}
		// A minifier's map gives the true name at the short one, which ends where the parameters begin.
		if nameStart := start - len(name); name != "" && h.substring(source, nameStart, len(name)) == name {
			generated.nameAt, generated.hasName = script.position(h, source, nameStart)
		}
		s.generated = append(s.generated, generated)
	}
	return append(frames, frame)
}

// scriptOf returns the Script of a SharedFunctionInfo, or zero.
func (h heap) scriptOf(shared value) value {
	holder := h.field(shared, h.sharedScript)
	if h.major == 11 && h.instanceType(holder) != h.scriptType {
		const debugInfoScript = 24
		holder = h.field(holder, debugInfoScript)
	}
	return h.as(holder, h.scriptType)
}

// function returns a function's name, and its offset in its script or -1.
func (h heap) function(shared value) (name string, start int) {
	scope := h.field(shared, h.sharedName)
	if h.instanceType(scope) != h.scopeInfoType {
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
	flags, locals := uint64(slot(0)), uint64(slot(2).smi())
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
	if !first.isSmi() {
		return name, -1
	}
	return name, first.smi()
}

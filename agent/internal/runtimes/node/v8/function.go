package v8

import (
	"cmp"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

// TopLevel is the name of the code of a script or a module that is in no function.
const TopLevel = "(top level)"

const maxName = 256

// ViteModule is the name given to the async function in which Vite wraps a module's top level.
// That resumes after each import, with none of the loader's frames on the stack.
const ViteModule = "(Vite module)"

func (h heap) wrapsViteModule(source value, f function) bool {
	const wrapper = "'use strict';async (__vi"
	return f.name == "" && f.start > 0 && f.start < len(wrapper) && h.substring(source, 0, len(wrapper)) == wrapper
}

// appendCall names a call. Where its line is not known, it gives the function's first.
// It leaves out V8's own closures and the wrappers of WebAssembly's exports.
func (s *Stack) appendCall(frames []instrument.Frame, c call) []instrument.Frame {
	h := s.heap
	f := h.function(c.shared)
	frame := instrument.Frame{Function: cmp.Or(f.name, "(anonymous)")}
	object := h.scriptOf(c.shared)
	if object == 0 {
		if f.name == "" {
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
	if h.wrapsViteModule(source, f) {
		frame.Function = ViteModule
	}
	offset := c.offset()
	if offset < 0 {
		offset = f.start
	}
	site := script.site(h, source, f, offset)
	if site == nil {
		return append(frames, frame)
	}
	frame.Line, frame.CodeID = max(site.at.Line+script.firstLine, 0), site.codeID
	if site.hasStart {
		frame.StartLine = max(site.start.Line+script.firstLine, 0)
	}
	if script.mapURL != "" {
		s.generated = append(s.generated, generatedFrame{index: len(frames), sourceMap: s.requestMap(script, source), site: site})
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

// function is what a SharedFunctionInfo says of itself.
type function struct {
	name string
	// start and end are the offsets in its script of its parameters and of its end. Start is -1 if they are not known.
	start, end int
}

func (h heap) function(shared value) function {
	scope := h.field(shared, h.sharedName)
	if h.instanceType(scope) != h.scopeInfoType {
		return function{name: h.text(scope, maxName), start: -1}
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
		return function{name: TopLevel}
	}
	next := h.scopeLocals + 2*locals
	if locals >= maxInlineNames {
		next = h.scopeLocals + 1 + locals
	}
	if flags&savedClassVariable != 0 {
		next++
	}
	var name string
	if flags&functionVariable != 0 {
		name, next = h.text(slot(next), maxName), next+2
	}
	if name == "" {
		name = h.text(slot(next), maxName)
	}
	positions := uint64(3)
	if h.major < 13 {
		positions = next + 1
	}
	start, end := slot(positions), slot(positions+1)
	if !start.isSmi() || !end.isSmi() {
		return function{name: name, start: -1}
	}
	return function{name, start.smi(), end.smi()}
}

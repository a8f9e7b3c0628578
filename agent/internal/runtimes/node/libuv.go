package node

import (
	"path"
	"regexp"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/probes/uprobes"
)

var _ decode.Embedder = Runtime

// IsRuntimeLibrary reports whether a file is Node built as a shared library.
func (*runtime) IsRuntimeLibrary(file string) bool {
	return strings.HasPrefix(path.Base(file), library)
}

// WorkLayout says where a request shows the class of its node::ThreadPoolWork, if the module is
// Node's. All of an addon's work has the class uvimpl::Work, which holds the addon's function.
func (*runtime) WorkLayout(m *unwind.Module) (uprobes.WorkLayout, bool) {
	vtable, ok := m.Lookup("_ZTVN12_GLOBAL__N_16uvimpl4WorkE")
	return uprobes.WorkLayout{
		Runtime: uprobes.Range{Start: m.Bias, Size: m.End()}, VtableOffset: -16,
		WrapperVtable: uprobes.Range{Start: m.Bias + vtable.Address, Size: vtable.Size}, FunctionOffset: 152,
	}, ok
}

// workNames find what a job is in the mangled name of one of Node's classes, such as PBKDF2 in
// DeriveBitsJob<PBKDF2Traits>. The first that matches wins.
var workNames = []*regexp.Regexp{
	regexp.MustCompile(`^_Z[A-Z]+4node.*?\d(Zlib|Brotli|Zstd)`),
	regexp.MustCompile(`^_Z[A-Z]+4node6crypto.*?_\d+([A-Z][A-Za-z0-9]*?)Traits`),
	regexp.MustCompile(`^_Z[A-Z]+4node6crypto\d+([A-Z][A-Za-z0-9]*?)Traits`),
	regexp.MustCompile(`^_Z[A-Z]+4node(?:\d+[a-z]+|12_GLOBAL__N_1)?\d+([A-Z][A-Za-z0-9]*?)Job`),
}

// NameWork names an addon's work by its file, and Node's own by its class. The code that all work
// passes through is known, and has no name.
func (*runtime) NameWork(file, symbol string) (name string, known bool) {
	if strings.HasSuffix(file, ".node") {
		return path.Base(file), true
	}
	for _, pattern := range workNames {
		if match := pattern.FindStringSubmatch(symbol); match != nil {
			return strings.ToLower(match[1]), true
		}
	}
	return "", strings.Contains(symbol, "ThreadPoolWork") || strings.Contains(symbol, "uvimpl")
}

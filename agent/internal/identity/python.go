package identity

import (
	"fmt"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// pythonVersion reads Py_Version, which CPython exports from 3.11.
func pythonVersion(file *object.File) string {
	var version [4]byte // release level, micro, minor, major
	symbol, found := file.Lookup("Py_Version")
	if !found || file.Read(symbol.Address, version[:]) != nil || version[3] != 3 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", version[3], version[2], version[1])
}

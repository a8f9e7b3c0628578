package native

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// Go is a Go program, whose threads share one poller.
var Go = &golang{Runtime{Facts: facts.Traits{Name: "go", Design: facts.SharedPoller, MayEmbed: true}}}

type golang struct{ Runtime }

func (*golang) Recognize(p *proc.Program) (version string, ok bool) {
	return strings.CutPrefix(p.Main.Ask("Go's toolchain", toolchain), "go")
}

// toolchain returns "go" and its version, from the header of a Go program's build information.
func toolchain(file *object.File) string {
	if !file.IsGo() {
		return ""
	}
	const flagsAt, inlineFlag, pointerAt, inlineAt = 15, 2, 16, 32
	var header [64]byte
	_, _ = file.Section(".go.buildinfo").ReadAt(header[:], 0) // what is missing stays zero
	version := header[inlineAt+1:]                            // after its length
	length := uint64(header[inlineAt])
	if header[flagsAt]&inlineFlag == 0 { // before Go 1.18, the header points to a string
		var text [16]byte
		_ = file.Read(binary.LittleEndian.Uint64(header[pointerAt:]), text[:])
		_ = file.Read(binary.LittleEndian.Uint64(text[:]), version)
		length = binary.LittleEndian.Uint64(text[8:])
	}
	version = version[:min(length, uint64(len(version)))]
	return "go" + string(proc.VersionNumber.Find(bytes.TrimPrefix(version, []byte("go"))))
}

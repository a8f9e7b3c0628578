package identity

import (
	"bytes"
	endian "encoding/binary"
	"io"
	"os"
	"regexp"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
)

// So much is searched of a binary's dynamic symbol names and of its read-only data.
const maxNames, maxData = 32 << 20, 128 << 20

// binary is what a program or library says of itself.
type binary struct {
	runtime Runtime
	version string
}

// signatures tell a runtime by a dynamic symbol, first match first. Its version follows a
// text in its read-only data.
var signatures = []struct {
	symbol      string
	runtime     Runtime
	versionText string
}{
	{"PostmasterMain", Postgres, "PostgreSQL "},
	{"node_module_register", Node, "node.js/v"},
	{"PyInit__asyncio", Asyncio, ""},
	{"_PyRuntime", Python, ""},
	{"aeCreateEventLoop", Redis, ""},
	{"ngx_process_events_and_timers", Nginx, "nginx/"},
	{"uv_run", Libuv, ""},
}

type fileID struct {
	device, inode uint64
	changed       syscall.Timespec
}

var binaries, _ = lru.New[fileID, func() binary](512) // fails only for a size below one

// examine reads each file once, however many processes run it.
func examine(path string) binary {
	// The path is the process's to choose, and opening a device or a pipe could do harm.
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return binary{runtime: Epoll}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return binary{runtime: Epoll}
	}
	defer file.Close() //nolint:errcheck // only read
	if info, err = file.Stat(); err != nil {
		return binary{runtime: Epoll}
	}

	stat := info.Sys().(*syscall.Stat_t)
	parsed := sync.OnceValue(func() binary { return parseBinary(file) })
	id := fileID{stat.Dev, stat.Ino, stat.Ctim}
	if earlier, ok, _ := binaries.PeekOrAdd(id, parsed); ok {
		return earlier()
	}
	return parsed()
}

func parseBinary(contents object.Source) (b binary) {
	b.runtime = Epoll
	file, err := object.Parse(contents)
	if err != nil {
		return b
	}
	if file.IsGo() {
		return binary{Go, goVersion(file)}
	}

	first := len(signatures)
	search(file.Section(".dynstr"), maxNames, func(names []byte) bool {
		for i := range first {
			if bytes.Contains(names, []byte(signatures[i].symbol+"\x00")) {
				first = i
				break
			}
		}
		return false
	})
	if first == len(signatures) {
		return b
	}
	b.runtime = signatures[first].runtime
	if b.runtime.Name == Python.Name {
		b.version = pythonVersion(file)
	} else if text := signatures[first].versionText; text != "" {
		search(file.Section(".rodata"), maxData, func(data []byte) bool {
			b.version = versionAfter(data, text)
			return b.version != ""
		})
	}
	return b
}

// goVersion reads the toolchain's version from the header of a Go program's build information.
func goVersion(file *object.File) string {
	const flagsAt, inlineFlag, pointerAt, inlineAt = 15, 2, 16, 32
	var header [64]byte
	_, _ = file.Section(".go.buildinfo").ReadAt(header[:], 0) // what is missing stays zero
	version := header[inlineAt+1:]                            // after its length
	length := uint64(header[inlineAt])
	if header[flagsAt]&inlineFlag == 0 { // before Go 1.18, the header points to a string
		var text [16]byte
		_ = file.Read(endian.LittleEndian.Uint64(header[pointerAt:]), text[:])
		_ = file.Read(endian.LittleEndian.Uint64(text[:]), version)
		length = endian.LittleEndian.Uint64(text[8:])
	}
	version = version[:min(length, uint64(len(version)))]
	return string(versionNumber.Find(bytes.TrimPrefix(version, []byte("go"))))
}

// search hands the first limit bytes of a section to found piece by piece, until that returns
// true. Pieces overlap, so that a name is whole in one of them.
func search(section io.ReaderAt, limit int64, found func([]byte) bool) {
	const piece, overlap = 256 << 10, 256
	buffer := make([]byte, piece)
	for offset := int64(0); offset < limit; offset += piece - overlap {
		n, err := section.ReadAt(buffer, offset)
		if found(buffer[:n]) || err != nil {
			return
		}
	}
}

var versionNumber = regexp.MustCompile(`^\d{1,4}(\.\d{1,4}){1,2}`)

func versionAfter(data []byte, text string) string {
	const longest, maxTries = 16, 256
	for range maxTries {
		_, rest, ok := bytes.Cut(data, []byte(text))
		if !ok || len(rest) < longest {
			return ""
		}
		if version := versionNumber.Find(rest[:longest]); version != nil {
			return string(version)
		}
		data = rest
	}
	return ""
}

package stacks

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// compileStripped returns a stripped program that stalls on command. Its debug file is beside it.
func compileStripped(t *testing.T) (program, debugFile string) {
	t.Helper()
	program = rig.Compile(t, source("stalls.c"), "-luv")
	debugFile = program + ".debug"
	rig.Output(t, "objcopy", "--only-keep-debug", program, debugFile)
	rig.Output(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+debugFile, program)
	return program, debugFile
}

func awaitStallOf(l *rig.Loopscope, pid int) instrument.Event {
	return l.AwaitEvent("a stall's end", func(e instrument.Event) bool {
		return e.PID == pid && e.Type == instrument.Stall && e.State == instrument.Ended && len(e.Stack) > 0
	})
}

// Two copies of a program run one after the other from volumes of their own. The first volume
// must be free once its program has ended, while the second copy runs on and keeps its lines.
func TestVolumeIsFreeOnceItsProgramHasEnded(t *testing.T) {
	program, _ := compileStripped(t)
	const script = `set -e
		for volume in "$1" "$2"; do mount -t tmpfs none "$volume"; cp "$0" "$0.debug" "$volume"; done
		mkfifo "$3/first" "$3/second"
		"$1/stalls" <"$3/first" >/dev/null & first=$!
		exec 3>"$3/first"; echo "first $first"
		while read -r command; do eval "$command"; done`
	volume := t.TempDir()
	l := rig.StartLoopscope(t, nil, "run", "--", "unshare", "--mount", "sh", "-c", script, program, volume, t.TempDir(), t.TempDir())
	first, _ := strconv.Atoi(l.Await("first "))
	expectLine := func(pid int, function string) {
		t.Helper()
		l.AwaitEvent("the line of "+function, func(e instrument.Event) bool {
			return e.PID == pid && e.Culprit() != nil && e.Culprit().String() == culprit(t, source("stalls.c"), function).String()
		})
	}
	l.Send("echo compact_log 400 >&3")
	expectLine(first, "compact_log")
	l.Send(`"$2/stalls" <"$3/second" >/dev/null & exec 4>"$3/second"; echo "second $!"`)
	second, _ := strconv.Atoi(l.Await("second "))
	l.Send("echo compact_log 400 >&4")
	expectLine(second, "compact_log")

	// The agent looks for ended processes once a second.
	l.Send(`kill $first; wait $first || :; state=busy
		for try in $(seq 60); do if umount "$1" 2>/dev/null; then state=free; break; fi; sleep 0.05; done; echo "the volume is $state"`)
	if state := l.Await("the volume is "); state != "free" {
		t.Errorf("the volume is still %s three seconds after its program ended", state)
	}
	l.Send("echo update_table 400 >&4")
	expectLine(second, "update_table")
}

func TestSparseDebugFile(t *testing.T) {
	const claimed = 24 << 30
	program, debugFile := compileStripped(t)
	contents, err := os.ReadFile(debugFile)
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.NewFile(bytes.NewReader(contents))
	if err != nil {
		t.Fatal(err)
	}
	const tableAt, headerSize, offsetAt, sizeAt = 0x28, 64, 24, 32
	order := binary.LittleEndian
	header := contents[int(order.Uint64(contents[tableAt:]))+headerSize*slices.Index(file.Sections, file.Section(".debug_info")):]
	order.PutUint64(header[offsetAt:], uint64(len(contents)))
	order.PutUint64(header[sizeAt:], claimed)
	info := file.Section(".debug_info")
	contents = append(contents, contents[info.Offset:][:info.Size]...)
	if err := os.WriteFile(debugFile, contents, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(debugFile, int64(len(contents))+claimed); err != nil {
		t.Fatal(err)
	}

	l := rig.StartLoopscope(t, nil, "run", "--", "sh", "-c", `echo "pid $$"; exec "$0"`, program)
	pid, _ := strconv.Atoi(l.Await("pid "))
	l.Await("ready")
	raisePriority(l.PID())
	l.Send("compact_log 400")
	e := awaitStallOf(l, pid)
	if blamed := e.Culprit(); blamed == nil || blamed.Function != "compact_log" || blamed.File != "" {
		t.Errorf("%q, want the function without a line", e.Summary)
	}
	if !strings.Contains(e.StackNote, filepath.Base(program)) || !strings.Contains(e.StackNote, ".debug_info is over 4 GiB") {
		t.Errorf("the note is %q", e.StackNote)
	}
	l.Send("stop 0")
	if status := l.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

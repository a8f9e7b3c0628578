package target

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

const listing = `00400000-00401000 r-xp 00001000 fe:00 42                         /app/my server (deleted)
7f0000000000-7f0000001000 rw-p 00000000 00:00 0 
7f0000001000-7f0000003000 ---p 00000000 00:00 0 
7f0000003000-7f0000004000 rwxp 00000000 00:00 0 
`

func TestParseMappings(t *testing.T) {
	got, err := parseMappings(strings.NewReader(listing))
	if want := []Mapping{
		{Start: 0x400000, End: 0x401000, Offset: 0x1000, Executable: true, Device: "fe:00", FileID: FileID{42, "/app/my server"}},
		{Start: 0x7f0000000000, End: 0x7f0000003000, Device: "00:00"},
		{Start: 0x7f0000003000, End: 0x7f0000004000, Executable: true, Device: "00:00"},
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestListOfMappingsIsBounded(t *testing.T) {
	line := func(path int) string { return "1000-2000 r-xp 00000000 fe:00 42 /" + strings.Repeat("a", path) + "\n" }
	for name, text := range map[string]string{
		"many lines": strings.Repeat(line(1), maxMappings+1),
		"many bytes": strings.Repeat(line(4000), maxListing/4000),
		"long line":  line(1) + line(64<<10),
	} {
		if got, err := parseMappings(strings.NewReader(text)); !errors.Is(err, ErrManyMappings) || len(got) == 0 {
			t.Errorf("%s: %d mappings, %v", name, len(got), err)
		}
	}
}

func FuzzMappings(f *testing.F) {
	f.Add(listing)
	f.Fuzz(func(t *testing.T, text string) {
		rig.AllocatesAtMost(t, 1<<20+64*uint64(len(text)), func() {
			if got, _ := parseMappings(strings.NewReader(text)); len(got) > strings.Count(text, "\n")+1 {
				t.Errorf("%d mappings from fewer lines", len(got))
			}
		})
	})
}

func TestViewIsSteadyAndBounded(t *testing.T) {
	memory := bytes.Repeat([]byte{1}, (maxPages+1)*pageSize)
	view := NewView(bytes.NewReader(memory))
	if got := view.U32(pageSize - 2); got != 0x01010101 {
		t.Errorf("across two pages: %#x", got)
	}
	if memory[0] = 2; view.U8(0) != 1 {
		t.Error("a page was read twice")
	}
	for page := range uint64(maxPages) {
		view.U8(page * pageSize)
	}
	if view.U8(maxPages*pageSize) != 0 || view.Bytes(0, 9, 8) != nil || view.Bytes(0, -1, 8) != nil {
		t.Error("read past a bound")
	}
	if view.Reset(); view.U8(0) != 2 || view.U8(maxPages*pageSize) != 1 || view.U64(1<<63) != 0 {
		t.Error("Reset did not start afresh")
	}
}

func TestOpenGivesOnlyWhatTheProcessCouldRead(t *testing.T) {
	const nobody = 65534
	cmd := exec.Command("sleep", "100")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()

	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, err := range []error{
		os.WriteFile(in("public"), nil, 0o644), os.WriteFile(in("private"), nil, 0o600), syscall.Mkfifo(in("fifo"), 0o666),
		os.Symlink(in("public"), in("link")), os.Symlink("/proc/self/root"+in("public"), in("magic")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, allowed := range map[string]bool{"public": true, "link": true, "private": false, "fifo": false, "magic": false, ".": false} {
		file, err := Open(cmd.Process.Pid, in(name))
		if (err == nil) != allowed {
			t.Errorf("%s: %v", name, err)
		}
		_ = file.Close()
	}
}

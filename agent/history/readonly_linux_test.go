package history

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// inReadOnlyRoot runs the calling test anew, in a mount namespace of its own. There it calls test
// with the only folder that can be written.
func inReadOnlyRoot(t *testing.T, test func(folder string)) {
	folder := os.Getenv("ONLY_WRITABLE_FOLDER")
	if folder == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "ONLY_WRITABLE_FOLDER="+t.TempDir(), "OUTER_MOUNTS="+must(os.Readlink("/proc/self/ns/mnt")))
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if os.Geteuid() != 0 {
			cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	if outer := os.Getenv("OUTER_MOUNTS"); outer == "" || outer == must(os.Readlink("/proc/self/ns/mnt")) {
		t.Fatal("this is not a mount namespace of the test's own")
	}
	check(t, unix.Mount(folder, folder, "", unix.MS_BIND, ""))
	check(t, unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	check(t, unix.MountSetattr(unix.AT_FDCWD, folder, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
	for _, temporary := range []string{os.TempDir(), "/var/tmp", "."} { // where SQLite looks
		if err := unix.Access(temporary, unix.W_OK); !errors.Is(err, unix.EROFS) {
			t.Fatalf("%s is not read-only: %v", temporary, err)
		}
	}
	test(folder)
}

func TestOnlyTheDataFolderNeedsToBeWritable(t *testing.T) {
	inReadOnlyRoot(t, func(folder string) {
		path, ctx, r := filepath.Join(folder, "history.db"), t.Context(), rand.New(rand.NewPCG(5, 6))
		s := must(Open(path, week))
		var events []*instrument.Event
		var bins []timeline.Bin
		for n := range 600 {
			start := testTime.Add(-time.Duration(n) * time.Minute).Truncate(time.Minute)
			events = append(events, stall(r, n, start))
			bins = append(bins, timeline.Bin{Loop: "a", Step: time.Minute, Start: start, Measures: make([]byte, 1200)})
		}
		check(t, s.SaveEvents(events))
		check(t, s.SaveBins(bins))
		flood(t, s, 100, func() {})
		if problems := must(s.Problems(ctx, anyTime, 100)); len(problems) != 27 {
			t.Errorf("%d problems, want one for each service, cause and function", len(problems))
		}
		check(t, s.Close())

		s = open(t, path, Limits{Age: week.Age, Bytes: SmallestSize})
		check(t, s.Expire(ctx, testTime)) // makes room, and shrinks the file
		check(t, s.Expire(ctx, testTime.Add(2*week.Age)))
		left := len(must(s.Events(ctx, anyTime, timeline.Cursor{}, 1000))) + len(must(s.Bins(ctx, "a", time.Minute, anyTime.From, anyTime.To)))
		if left != 0 {
			t.Errorf("%d events and bins outlived the age limit", left)
		}
	})
}

package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns a region whose clock reads an hour, and a view of it that was found through /proc.
func pair(t *testing.T) (*Region, *View) {
	about := About{Identity: instrument.Identity{Thread: "main", Service: "forged"}, Since: time.Now(), Threshold: time.Second}
	region, err := Create(about, func() time.Duration { return time.Hour })
	check(t, err)
	inodes, err := Mapped(os.Getpid())
	check(t, err)
	views, err := Find(os.Getpid(), inodes)
	check(t, err)
	if len(views) != 1 {
		t.Fatalf("found %d regions", len(views))
	}
	var view *View
	for _, view = range views {
	}
	t.Cleanup(func() { check(t, errors.Join(region.Close(), view.Close())) })
	return region, view
}

func stall(id int) *instrument.Event {
	return &instrument.Event{
		Type: instrument.Stall, State: instrument.Ended, ID: fmt.Sprint(id), Cause: instrument.CauseIO,
		Start: time.Now().Add(-time.Minute), DurationMS: 200,
	}
}

func TestViewReadsWhatTheLoopWrites(t *testing.T) {
	region, view := pair(t)
	c := region.Counters()
	c.Life.Start(time.Hour - time.Minute)
	c.Open, c.Iterations, c.Active[Timer], c.Active[FS] = time.Hour-time.Second, 7, 2, 3
	c.Stretches.Record(2 * time.Second)
	s := view.Snapshot(view.Reading(time.Hour, time.Now()))
	got := fmt.Sprint(view.About.Thread+view.About.Service, " ", s.Iterations, s.Busy, s.Wait, s.Open, s.Handles, s.Requests)
	if want := "main 7 3s 57s 1s map[timer:2] map[fs:3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if skew := view.Now() - time.Hour; skew < 0 || skew > time.Minute {
		t.Errorf("the view's clock is %v ahead", skew)
	}
	if err := region.file.Truncate(0); !errors.Is(err, unix.EPERM) {
		t.Errorf("shrinking the file: %v", err)
	}
}

func TestReportsAreReadOrCounted(t *testing.T) {
	region, view := pair(t)
	for id := range 40 {
		region.Publish(stall(id))
	}
	long := stall(40)
	long.Stack = slices.Repeat([]instrument.Frame{{Function: strings.Repeat("f", 1000)}}, 100)
	region.Publish(long)

	events, lost := view.Reports(new(1))
	rest, _ := view.Reports(new(1 << 20))
	if len(events) != 1 || int(lost)+1+len(rest) != 41 {
		t.Fatalf("%d and %d read, %d lost", len(events), len(rest), lost)
	}
	if last := rest[len(rest)-1]; last.ID != "40" || !last.StackCut || len(last.Stack[0].Function) != maxText {
		t.Errorf("the long report: %.300v", last)
	}
}

func TestFilesThatAreNoRegionAreRefused(t *testing.T) {
	anything := func(uint64) bool { return true }
	memfd := func(length int, sealed bool) string {
		file := createFile()
		t.Cleanup(func() { check(t, file.Close()) })
		check(t, file.Truncate(int64(length)))
		if sealed {
			seal(file)
		}
		return fmt.Sprint("/proc/self/fd/", file.Fd())
	}
	fifo := t.TempDir() + "/fifo"
	check(t, unix.Mkfifo(fifo, 0o600))
	for path, want := range map[string]string{
		memfd(size, false): "not sealed", memfd(10, true): "unfinished", memfd(size, true): "unfinished", fifo: "not plain memory",
	} {
		if _, _, err := open(path, 0, anything); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzView fills the counters with one input, over and over, and a report with the other.
func FuzzView(f *testing.F) {
	valid, err := json.Marshal(stall(1))
	check(f, err)
	f.Add([]byte{0}, valid, uint64(1))
	f.Add([]byte{0xff}, []byte(`{"type":"stall","state":"ended","cause":"mine","duration_ms":-1}`), uint64(1<<63))
	f.Add([]byte{0x80, 1, 0x7f}, []byte(strings.Replace(string(valid), "200", `1e300,"breakdown_ms":{"x":1}`, 1)), uint64(17))
	l := new(layout)
	f.Fuzz(func(t *testing.T, pattern, report []byte, published uint64) {
		counters := unsafe.Slice((*byte)(unsafe.Pointer(&l.zero)), unsafe.Offsetof(l.published)-unsafe.Offsetof(l.zero))
		for i := 0; i < len(counters) && len(pattern) > 0; {
			i += copy(counters[i:], pattern)
		}
		l.magic.Store(magic)
		l.published.Store(published)
		copy(l.about[:], "{}\x00")
		copy(l.events[0][:], append(slices.Clip(report), 0))
		view, err := newView(unsafe.Slice((*byte)(unsafe.Pointer(l)), size), 0)
		check(t, err)

		s := view.Snapshot(view.Reading(view.Now(), time.Now()))
		gauges, _ := view.Pool()
		s.Pool = gauges.Pool(&view.Counters.Jobs)
		_, err = json.Marshal(s.Summary())
		check(t, err)
		if s.Busy < 0 || s.Wait < 0 || s.Open < 0 || s.Stretches.Sum < 0 || s.Stretches.Max < 0 {
			t.Errorf("busy %v, wait %v, open %v, stretches %v", s.Busy, s.Wait, s.Open, s.Stretches.Sum)
		}

		events, _ := view.Reports(new(1 << 20))
		for _, e := range events {
			e.Seal(time.Now())
			_, err = json.Marshal(e)
			check(t, err)
			if e.Duration() < 0 || e.PID != 0 || e.Count != 0 || e.Cause != "" && !slices.Contains(causes, e.Cause) {
				t.Errorf("passed on %+v", e)
			}
		}
	})
}

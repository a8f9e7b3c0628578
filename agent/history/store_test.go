package history

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

var (
	week     = Limits{Age: 7 * 24 * time.Hour, Bytes: 512e6}
	anyTime  = timeline.Filter{From: time.Unix(0, 0), To: time.Now().Add(time.Hour)}
	causes   = []instrument.Cause{instrument.CauseCPU, instrument.CauseIO, instrument.CauseLock}
	testTime = time.Now().Truncate(time.Second)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, path string, limits Limits) *Store {
	t.Helper()
	s, err := Open(path, limits)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// newPath has characters that mean something in a URI.
func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?c#d%20.db") }

func stall(r *rand.Rand, n int, start time.Time) *instrument.Event {
	service := fmt.Sprint("service", r.IntN(3))
	e := &instrument.Event{
		Type: instrument.Stall, ID: fmt.Sprintf("%016x", r.Uint64()), State: instrument.Ended, Start: start,
		DurationMS: float64(100 + n), Cause: causes[r.IntN(len(causes))],
		Identity: instrument.Identity{Loop: fmt.Sprint(service, "-", r.IntN(2)), Service: service},
		Stack:    []instrument.Frame{{Function: fmt.Sprint("f", r.IntN(3)), File: "a.js", Line: n, User: true}},
	}
	e.Samples = []instrument.Sample{{Stack: e.Stack, Count: 3}}
	e.Seal(start)
	return e
}

func sameJSON(t *testing.T, what string, got, want any) {
	t.Helper()
	text := func(v any) string { return strings.Replace(string(must(json.Marshal(v))), "null", "[]", 1) }
	if text(got) != text(want) {
		t.Fatalf("%s:\n got %.1500s\nwant %.1500s", what, text(got), text(want))
	}
}

// The memory is plain enough to be the definition of every query.
func TestQueriesAgreeWithMemory(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	s, memory := open(t, newPath(t), week), timeline.NewMemory()
	age := func() time.Time { return testTime.Add(-time.Duration(r.IntN(6*24*6)) * 10 * time.Minute) }
	var reports []*instrument.Event
	for n := range 300 {
		e := stall(r, n, age())
		switch r.IntN(10) {
		case 0:
			e.Count, e.TotalMS = 7, 7*e.DurationMS
		case 1:
			e.DurationMS += 4 * 3600e3
		case 2:
			e.State = instrument.Ongoing
		case 3: // known better by its end
			early := *stall(r, 0, e.Start)
			early.ID, early.State = e.ID, instrument.Ongoing
			reports = append(reports, &early)
		case 4: // offered twice
			reports = append(reports, e)
		}
		reports = append(reports, e)
	}
	check(t, s.SaveEvents(reports))
	check(t, memory.SaveEvents(reports))

	ctx := t.Context()
	compare := func(rounds int) {
		for range rounds {
			a, b, like := age().Add(time.Duration(r.IntN(2))*time.Minute), age(), reports[r.IntN(len(reports))]
			if a.After(b) {
				a, b = b, a
			}
			f := timeline.Filter{From: a, To: b.Add(time.Second)}
			for _, field := range []struct {
				to    *string
				value string
			}{{&f.Loop, like.Loop}, {&f.Service, like.Service}, {&f.Fingerprint, like.Fingerprint}, {&f.Cause, string(like.Cause)}, {&f.Type, "stall"}} {
				if r.IntN(5) == 0 {
					*field.to = field.value
				}
			}
			s.largestSort = 1 << r.IntN(10) // so that both ways of grouping are taken
			var after timeline.Cursor
			if r.IntN(2) == 0 {
				after = timeline.Cursor{StartMicro: like.Start.UnixMicro(), ID: like.ID}
			}
			sameJSON(t, fmt.Sprint("events of ", f, after), must(s.Events(ctx, f, after, 20)), must(memory.Events(ctx, f, after, 20)))
			sameJSON(t, fmt.Sprint("problems of ", f), must(s.Problems(ctx, f, 10)), must(memory.Problems(ctx, f, 10)))
			sameJSON(t, "event", must(s.Event(ctx, like.ID)), must(memory.Event(ctx, like.ID)))
		}
	}
	compare(60)

	// The tallies must not count what has expired, in the middle of an hour.
	later := testTime.Add(4*24*time.Hour + 17*time.Minute)
	check(t, s.Expire(ctx, later))
	memory = timeline.NewMemory()
	expired := map[string]bool{}
	for _, e := range reports {
		expired[e.ID] = e.Start.Add(e.Duration()).Before(later.Add(-week.Age))
	}
	check(t, memory.SaveEvents(slices.DeleteFunc(slices.Clone(reports), func(e *instrument.Event) bool { return expired[e.ID] })))
	compare(30)
}

func TestGroupingByTheIndexOfFingerprintsSortsNoEvents(t *testing.T) {
	s, filter := open(t, newPath(t), week), anyTime
	filter.Loop = "a"
	q := searchFor(filter)
	plan := must(selectAll(t.Context(), s, func(rows *sql.Rows) (step string, err error) {
		err = rows.Scan(new(int), new(int), new(int), &step)
		return step, err
	}, `EXPLAIN QUERY PLAN SELECT sum(count) FROM (`+q.eventRows("events_by_fingerprint", overlaps)+`) GROUP BY fingerprint`, q.arguments...))
	if text := strings.Join(plan, "; "); strings.Contains(text, "TEMP B-TREE") || !strings.Contains(text, "events_by_fingerprint") {
		t.Errorf("the plan is: %s", text)
	}
}

// busyFor returns the measures of one busy stretch.
func busyFor(d time.Duration) timeline.Packed {
	now := &instrument.Snapshot{Busy: d, Iterations: 1}
	now.Stretches.Record(d)
	return timeline.Between(new(instrument.Snapshot), now)
}

func TestBinsAndLoopsOutliveTheStoreUntilTheyExpire(t *testing.T) {
	path, ctx := newPath(t), t.Context()
	s := must(Open(path, week))
	start := testTime.Truncate(10 * time.Minute)
	short, long := busyFor(time.Millisecond), busyFor(time.Second)
	for _, tier := range timeline.Tiers {
		check(t, s.SaveBins([]timeline.Bin{
			{Loop: "a", Step: tier.Step, Start: start, Measures: long}, {Loop: "a", Step: tier.Step, Start: start, Measures: short},
			{Loop: "b", Step: tier.Step, Start: start, Measures: short}, {Loop: "a", Step: tier.Step, Start: start.Add(-3 * tier.Step), Measures: short},
		}))
	}
	loop := (&instrument.Snapshot{Identity: instrument.Identity{Loop: "a", Service: "api"}, Since: start, Time: testTime}).Summary()
	earlier := loop
	earlier.Start = start.Add(-time.Hour)
	check(t, s.SaveLoops([]instrument.Summary{earlier, loop}))
	check(t, s.Close())

	s = open(t, path, week)
	stored := timeline.StoredLoop{Summary: loop, FirstSeen: earlier.Start}
	sameJSON(t, "loops", must(s.Loops(ctx, anyTime, 10)), []timeline.StoredLoop{stored})
	sameJSON(t, "loop", must(s.Loop(ctx, "a")), stored)
	bins := must(s.Bins(ctx, "a", time.Minute, start.Add(-time.Hour), start.Add(time.Second)))
	if len(bins) != 2 || !bins[1].Start.Equal(start) {
		t.Fatalf("got %v", bins)
	}
	if got, want := slices.Sorted(slices.Values(bins[1].Measures)), slices.Sorted(slices.Values(timeline.MergePacked(long, short))); !bytes.Equal(got, want) {
		t.Errorf("the two saves of one bin were not merged: %q", bins[1].Measures)
	}

	for gone, after := range []time.Duration{5 * time.Hour, 7 * time.Hour, 49 * time.Hour, 8 * 24 * time.Hour} {
		check(t, s.Expire(ctx, testTime.Add(after)))
		for i, tier := range timeline.Tiers {
			if kept := len(must(s.Bins(ctx, "a", tier.Step, anyTime.From, anyTime.To))) > 0; kept != (i >= gone) {
				t.Errorf("after %s, bins of %s kept: %t", after, tier.Step, kept)
			}
		}
	}
	if must(s.Loop(ctx, "a")) != nil {
		t.Error("the loop outlived the age limit")
	}
}

func folderSize(t *testing.T, path string) (size int64) {
	t.Helper()
	for _, entry := range must(os.ReadDir(filepath.Dir(path))) {
		info := must(entry.Info())
		if size += info.Size(); info.Mode().Perm() != 0o600 {
			t.Fatalf("%s has mode %s", entry.Name(), info.Mode())
		}
	}
	return size
}

// flood saves n events of about 20 KB that do not compress, and returns the last.
func flood(t *testing.T, s *Store, n int, each func()) (last *instrument.Event) {
	r, noise := rand.New(rand.NewPCG(3, 4)), rand.NewChaCha8([32]byte{})
	for i := range n {
		last = stall(r, i, testTime.Add(time.Duration(i-n)*time.Second))
		name := make([]byte, 10_000)
		must(noise.Read(name))
		last.Samples = []instrument.Sample{{Stack: []instrument.Frame{{Function: fmt.Sprintf("%x", name)}}}}
		check(t, s.SaveEvents([]*instrument.Event{last}))
		each()
	}
	return last
}

func TestSizeLimitDropsTheOldestEventsAndSparesTheSeries(t *testing.T) {
	path, ctx := newPath(t), t.Context()
	s := open(t, path, Limits{Age: week.Age, Bytes: SmallestSize})
	check(t, s.SaveBins([]timeline.Bin{{Loop: "a", Step: time.Minute, Start: testTime.Truncate(time.Minute), Measures: busyFor(time.Second)}}))
	last := flood(t, s, 250, func() {
		if size := folderSize(t, path); size > SmallestSize {
			t.Fatalf("the folder holds %d bytes", size)
		}
	})
	events := must(s.Events(ctx, anyTime, timeline.Cursor{}, 1000))
	// The file is full at 1.7 MB, which holds some 80 of them, and room is made 16 at a time.
	if len(events) < 60 || len(events) == 250 || events[0].ID != last.ID || events[len(events)-1].DurationMS != last.DurationMS-float64(len(events)-1) {
		t.Errorf("kept %d events, which are not the newest", len(events))
	}
	counted := 0
	for _, p := range must(s.Problems(ctx, anyTime, 1000)) {
		counted += p.Count
	}
	if counted != len(events) {
		t.Errorf("problems count %d of %d events", counted, len(events))
	}
	if len(must(s.Bins(ctx, "a", time.Minute, anyTime.From, anyTime.To))) != 1 {
		t.Error("the events pushed out the series")
	}
}

func TestSizeLimitDropsTheOldestSeriesAndSparesTheEvents(t *testing.T) {
	s, ctx := open(t, newPath(t), Limits{Age: week.Age, Bytes: SmallestSize}), t.Context()
	event := flood(t, s, 1, func() {})
	var bins []timeline.Bin
	for n := 2000; n > 0; n-- {
		bins = append(bins, timeline.Bin{Loop: "a", Step: time.Minute, Start: testTime.Truncate(time.Minute).Add(-time.Duration(n) * time.Minute), Measures: make([]byte, 1200)})
	}
	check(t, s.SaveBins(bins))
	kept := must(s.Bins(ctx, "a", time.Minute, anyTime.From, anyTime.To))
	// The file is full at some 1,250 of them, and room is made 256 at a time.
	if n := len(kept); n < 950 || n == len(bins) || !kept[0].Start.Equal(bins[len(bins)-n].Start) || must(s.Event(ctx, event.ID)) == nil {
		t.Errorf("kept %d bins, and the event: %t", n, must(s.Event(ctx, event.ID)) != nil)
	}
}

func TestFileShrinksToALowerLimit(t *testing.T) {
	path := newPath(t)
	s := must(Open(path, week))
	last := flood(t, s, 250, func() {})
	check(t, s.Close())
	s = must(Open(path, Limits{Age: week.Age, Bytes: SmallestSize}))
	check(t, s.Expire(t.Context(), time.Now()))
	kept := must(s.Event(t.Context(), last.ID)) != nil
	check(t, s.Close())
	if size := folderSize(t, path); size > SmallestSize || !kept {
		t.Errorf("%d bytes, newest event kept: %t", size, kept)
	}
}

func TestForeignFilesAreRefusedAndLeftAlone(t *testing.T) {
	database := func(statements string) func(string) {
		return func(path string) {
			db := must(sql.Open("sqlite", path))
			must(db.Exec(statements))
			check(t, db.Close())
		}
	}
	for remedy, create := range map[string]func(string){
		"is damaged":           func(path string) { check(t, os.WriteFile(path, bytes.Repeat([]byte("garbage "), 1000), 0o600)) },
		"is not loopscope's":   database(`CREATE TABLE theirs (x)`),
		"is from a later loop": database(fmt.Sprintf(`CREATE TABLE newer (x); PRAGMA application_id = %d; PRAGMA user_version = 99`, applicationID)),
	} {
		path := filepath.Join(t.TempDir(), "history.db")
		create(path)
		before := must(os.ReadFile(path))
		if _, err := Open(path, week); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %q", err, remedy)
		}
		if !bytes.Equal(before, must(os.ReadFile(path))) {
			t.Errorf("a file that %s was changed", remedy)
		}
	}
}

// Under a limit that was left out, the next expiry would delete all that the file holds.
func TestLimitsThatAreNotSetAreRefused(t *testing.T) {
	for _, limits := range []Limits{{}, {Age: week.Age}, {Bytes: week.Bytes}, {Age: week.Age, Bytes: SmallestSize - 1}} {
		if s, err := Open(newPath(t), limits); err == nil {
			t.Errorf("%+v was taken", limits)
			check(t, s.Close())
		}
	}
}

func TestNothingIsWrittenOnceDamageIsFound(t *testing.T) {
	path := newPath(t)
	s := must(Open(path, week))
	last := flood(t, s, 20, func() {})
	check(t, s.Close())
	damaged := must(os.ReadFile(path))
	copy(damaged[len(damaged)/2/pageSize*pageSize:], bytes.Repeat([]byte{0xff}, len(damaged)))
	check(t, os.WriteFile(path, damaged, 0o600))

	s = must(Open(path, week))
	_, readErr := s.Event(t.Context(), last.ID)
	saveErr := s.SaveLoops([]instrument.Summary{{}})
	check(t, s.Close())
	if !strings.Contains(fmt.Sprint(readErr), "is damaged") || !strings.Contains(fmt.Sprint(saveErr), "is damaged") {
		t.Errorf("read: %v; save: %v", readErr, saveErr)
	}
	if !bytes.Equal(damaged, must(os.ReadFile(path))) {
		t.Error("the damaged file was changed")
	}
}

func TestMigrationsApplyInOrderAndWhollyOrNotAtAll(t *testing.T) {
	s := open(t, newPath(t), week)
	event := flood(t, s, 1, func() {})
	steps := append(slices.Clone(migrations), `CREATE TABLE second (x)`, `CREATE TABLE third (x); INSERT INTO missing VALUES (1)`)
	if s.migrate(steps) == nil {
		t.Fatal("a broken migration passed")
	}
	steps[len(steps)-1] = `CREATE TABLE third AS SELECT * FROM second`
	check(t, s.migrate(steps))
	var version int
	check(t, s.reader.QueryRow(`PRAGMA user_version`).Scan(&version))
	if version != len(steps) || must(s.Event(t.Context(), event.ID)) == nil {
		t.Errorf("version %d, or the event is lost", version)
	}
}

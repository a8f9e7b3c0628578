package record

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// testdata/version1.gz is the memory file of a loop built at commit 73b3f1c, copied after it had
// slept in a timer for 300 ms, queued five such naps on its pool, and spun for 1.5 s.
func TestVersion1IsReadWhole(t *testing.T) {
	file, err := os.Open("testdata/version1.gz")
	check(t, err)
	defer file.Close() //nolint:errcheck // only read
	unpacked, err := gzip.NewReader(file)
	check(t, err)
	memory, err := io.ReadAll(unpacked)
	check(t, err)
	if len(memory) != size {
		t.Fatalf("a region has %d bytes, and had %d", size, len(memory))
	}

	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 2, 16, 15, 10, 0, time.UTC))) // just after it was written
		view, err := newView(memory, 0)
		check(t, err)
		s := view.Snapshot(view.Reading(4*time.Second, time.Now()))
		gauges, _ := view.Pool()
		got := fmt.Sprintln(view.About.Thread, view.About.Threshold, s.Iterations, s.Stretches.Max, s.Phases[instrument.Timers].Callbacks,
			s.Poll.Reasons, gauges.Threads, gauges.Pool(&view.Counters.Jobs).Jobs[instrument.JobWork].Running.Count())
		events, lost := view.Reports(new(1 << 20))
		for _, e := range events {
			got += fmt.Sprintln(e.Type, e.State, e.DurationMS, e.Cause, e.HeldBy, e.Culprit())
		}
		const want = `api 100ms 7934157 301.026444ms 5 map[idle:7934152 timer:5] 4 5
stall ongoing 102.882 sleep  main.nap at main.go:6
stall ended 301.026 sleep  main.nap at main.go:6
pool_starved ongoing 102.593  work <nil>
pool_starved ended 300.541  work <nil>
spin ongoing 1008.589   <nil>
spin ended 1510.619   <nil>
`
		if got != want || lost != 0 {
			t.Errorf("lost %d, and read\n%s", lost, got)
		}
	})
}

package instrument

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestStormIsFoldedAndNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var feed Feed
		subscription := feed.Subscribe(1000)
		const stalls = 500
		for i := range stalls {
			e := blockedRead()
			e.ID, e.DurationMS = fmt.Sprint(i), 120
			feed.Publish(e)
			time.Sleep(120 * time.Millisecond)
			e.State = Ended
			feed.Publish(e)
		}
		hang := blockedRead()
		hang.DurationMS = 1000
		feed.Publish(hang)
		feed.Close()

		var lines, count int
		var total float64
		open := map[string]bool{}
		for notice := range subscription.C {
			e := notice.Event
			lines++
			if open[e.ID] = e.State == Ongoing; e.State == Ended {
				count, total = count+max(e.Count, 1), total+max(e.TotalMS, e.DurationMS)
			}
		}
		if count != stalls || total != stalls*120 || lines > 100 {
			t.Errorf("%d lines tell of %d stalls and %g ms", lines, count, total)
		}
		for id, isOpen := range open {
			if isOpen != (id == hang.ID) {
				t.Errorf("event %s: open is %t", id, isOpen)
			}
		}
		if !open[hang.ID] {
			t.Error("the storm hid a hang")
		}
	})
}

func TestSlowSubscriberLosesOnlyItsOwn(t *testing.T) {
	var feed Feed
	slow, quick := feed.Subscribe(1), feed.Subscribe(10)
	for range 3 {
		feed.End(&Snapshot{})
	}
	if slow.Dropped() != 2 || quick.Dropped() != 0 || len(quick.C) != 3 || feed.Dropped() != 2 {
		t.Errorf("dropped %d and %d, %d in all", slow.Dropped(), quick.Dropped(), feed.Dropped())
	}
}

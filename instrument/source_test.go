package instrument

import "testing"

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

package redis

import (
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/agent/internal/unwind"
)

// Stage knows that aeMain runs once, and that a replica goes on answering while it loads its data.
func (*runtime) Stage(s *unwind.Sample, place facts.Place) facts.Place {
	place.InMainRun = place.Loops > 0
	place.StandsIn = native.HasSymbol(s.Native, "rdbLoad", "loadAppendOnlyFile", "readSyncBulkPayload")
	return place
}

package decode

import (
	"bytes"
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

func TestReadTimers(t *testing.T) {
	type handle struct{ kind, flags, due uint64 }
	const loop, size, set = 0x10000, 0x100, activeFlag | keepsRunningFlag
	for name, c := range map[string]struct {
		handles []handle
		// endless has the last handle lead back to the first, as in a torn list.
		endless bool
		want    Timers
	}{
		"the first of several": {handles: []handle{{timerType, set, 9}, {timerType, set, 7}, {1, set, 2}}, want: Timers{Next: 7 * time.Millisecond}},
		"none that matters":    {handles: []handle{{timerType, activeFlag, 1}, {timerType, set | closingFlag, 1}, {timerType, keepsRunningFlag, 0}}},
		"in its callback":      {handles: []handle{{timerType, keepsRunningFlag, 5}}, want: Timers{Firing: true}},
		"an endless list":      {handles: []handle{{1, set, 1}}, endless: true},
	} {
		memory, link := make([]byte, 2*loop), uint64(loop+loopHandles)
		for i, h := range c.handles {
			at := uint64(loop + size*(i+1))
			le.PutUint64(memory[link:], at+handleLink)
			le.PutUint64(memory[at+handleType:], h.kind)
			le.PutUint64(memory[at+handleFlags:], h.flags)
			le.PutUint64(memory[at+timerTimeout:], h.due)
			link = at + handleLink
		}
		le.PutUint64(memory[link:], loop+loopHandles)
		if c.endless {
			le.PutUint64(memory[link:], loop+size+handleLink)
		}
		if got := ReadTimers(target.NewView(bytes.NewReader(memory)), loop); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

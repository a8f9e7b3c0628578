package doctor

import (
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/libuv"
)

// tryUprobes loads the programs that time libuv, and attaches them to nothing.
func tryUprobes(attached *probes.Probes) finding {
	uprobes, err := libuv.Load(attached, false)
	if err != nil {
		return finding{limited, "uprobes", "libuv's phases and jobs are not timed: " + err.Error()}
	}
	defer uprobes.Close() //nolint:errcheck // never used
	return finding{works, "uprobes", "libuv's phases and jobs are timed through " + uprobes.Mechanism()}
}

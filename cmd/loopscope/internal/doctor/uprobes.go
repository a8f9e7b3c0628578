package doctor

import (
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/uprobes"
)

// tryUprobes loads the programs that time libuv, and attaches them to nothing.
func tryUprobes(attached *probes.Probes) finding {
	programs, err := uprobes.Load(attached, false)
	if err != nil {
		return finding{limited, "uprobes", "libuv's phases and jobs are not timed: " + err.Error()}
	}
	defer programs.Close() //nolint:errcheck // never used
	return finding{works, "uprobes", "libuv's phases and jobs are timed through " + programs.Mechanism()}
}

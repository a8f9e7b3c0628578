package doctor

import (
	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/probes"
)

// tryUprobes loads the programs that time libuv, and attaches them to nothing.
func tryUprobes(attached *probes.Probes) finding {
	uprobes, err := decode.Load(attached, false)
	if err != nil {
		return finding{limited, "uprobes", "libuv's phases and jobs are not timed: " + err.Error()}
	}
	defer uprobes.Close() //nolint:errcheck // never used
	return finding{works, "uprobes", "libuv's phases and jobs are timed through " + uprobes.Mechanism()}
}

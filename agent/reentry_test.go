package agent

import (
	"testing"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
)

func TestWhoPollsFromDeeper(t *testing.T) {
	mainRun := facts.Stage{InMainRun: true}
	for name, c := range map[string]struct {
		place       facts.Place
		otherPoller bool
		want        reentryVerdict
	}{
		"no stack":                      {facts.Place{}, false, undecided},
		"a drain after the loop":        {outsideLoop, false, inTurns},
		"the only loop, in its poll":    {facts.Place{Known: true, Loops: 1, Polling: true}, false, inTurns},
		"the only loop, in a callback":  {inLoop, false, undecided},
		"a loop in a loop":              {facts.Place{Known: true, Loops: 2, Polling: true}, false, inCallback},
		"a loop in a loop, maybe alien": {facts.Place{Known: true, Loops: 2, Polling: true}, true, undecided},
		"a script in the main run":      {facts.Place{Known: true, Loops: 1, Stage: mainRun}, false, inCallback},
		"a replica that loads":          {facts.Place{Known: true, Loops: 1, Stage: facts.Stage{InMainRun: true, StandsIn: true}}, false, inTurns},
	} {
		if got := shownByPlace(c.place, c.otherPoller); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}

package sampler

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/instrument"
)

// ownPart reads a stall that has a letter for each 10 ms: l for loading, r for the runner, m for its
// matcher inside a test, ? for no code of the user's, a dot for no sample, and a capital for a test.
func ownPart(stall string) instrument.OwnPart {
	var l ledger
	for i, letter := range stall {
		frame := instrument.Frame{Function: string(letter), User: true}
		work := facts.Work{InUserCode: true, Test: frame}
		switch letter {
		case '.':
			continue
		case 'l':
			work = facts.Work{Chore: instrument.LoadingModules}
		case 'r':
			work = facts.Work{Chore: instrument.TestRunnerWork}
		case 'm':
			work = facts.Work{Chore: instrument.TestRunnerWork, InUserCode: true}
		case '?':
			work = facts.Work{}
		}
		l.add(work, []instrument.Frame{frame}, time.Duration(i+1)*10*time.Millisecond)
	}
	e := instrument.Event{DurationMS: 10 * float64(len(stall))}
	l.explain(&e)
	return e.OwnPart()
}

func TestOwnPartIsTheLongestSpell(t *testing.T) {
	for stall, want := range map[string]float64{
		"....AAAA..":            100,
		"..........":            100,
		"??????????":            100,
		"....llllll":            0,
		"lllAAAAlll":            40,
		"lAAAllllAAAl":          60,
		"rAAAmmAAAr":            60,
		"rAAArAAAArAAr":         40,
		"rAAABBBBBCCr":          45,
		"l??l??l???l??l":        30,
		"lAAA??l??l":            50,
		"l.........A.........l": 30,
	} {
		if got := ownPart(stall); got.MS != want {
			t.Errorf("%s: %g ms, want %g", stall, got.MS, want)
		}
	}
}

func TestABlockIsFoundAmidAnyChores(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	chores := func() (stall string) {
		for range 1 + random.IntN(200) {
			stall += []string{"l", "lll", "?l", "r", "Br", "CmCr"}[random.IntN(6)]
		}
		return stall
	}
	for range 200 {
		before, after := chores(), chores()
		if healthy := ownPart(before + after); healthy.MS > 50 || healthy.Excuse == "" {
			t.Fatalf("%s%s: %+v", before, after, healthy)
		}
		if planted := ownPart(before + strings.Repeat("A", 30) + after); planted.MS < 290 || planted.MS > 320 || planted.Culprit.Function != "A" {
			t.Fatalf("%s A %s: %+v", before, after, planted)
		}
	}
}

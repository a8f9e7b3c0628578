package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
)

type source struct{ episode.Feed }

func (*source) Loops() []*instrument.Snapshot { return nil }

// tell sends events through a feed, as the agent does, and returns their report.
func tell(events ...instrument.Event) (string, *Outcome) {
	var s source
	var text strings.Builder
	writer, outcome := Text(&s, &text, AllLoops, 100*time.Millisecond)
	for _, e := range events {
		s.Publish(e)
	}
	s.End(&instrument.Snapshot{})
	s.Close()
	<-writer.Done()
	return text.String(), outcome
}

type breakdown = map[instrument.Cause]float64

// stall has ended, and has no stack unless a function is named.
func stall(function string, spent breakdown) instrument.Event {
	e := instrument.Event{Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ended, Breakdown: spent, Cause: instrument.MainCause(spent)}
	for _, ms := range spent {
		e.DurationMS += ms
	}
	if function != "" {
		e.Stack = []instrument.Frame{{Function: function, File: "/app.js", Line: 7, User: true}}
	}
	return e
}

func load(ms, ownMS float64) instrument.Event {
	e := stall("loadPlugins", breakdown{"cpu": ms})
	e.Doing = instrument.LoadingModules
	e.Own = &instrument.OwnPart{MS: ownMS, Culprit: &instrument.Frame{Function: "parse"}, Excuse: e.Doing}
	return e
}

func TestGate(t *testing.T) {
	open := stall("parse", breakdown{"cpu": 300})
	open.State = instrument.Ongoing
	explained := load(900, 10)
	explained.ID = open.ID
	var storm []instrument.Event
	for i := range 100 {
		storm = append(storm, stall(fmt.Sprint("f", i%9), breakdown{"cpu": 20, "preempted": 800}))
	}
	const inParse = "held its loop for 300 ms, in parse"

	for name, c := range map[string]struct {
		events []instrument.Event
		failed bool
		says   string
	}{
		"no stall":          {[]instrument.Event{{Type: instrument.Spin, DurationMS: 900}}, false, "passed: no stalls"},
		"excused":           {[]instrument.Event{load(900, 100), stall("", breakdown{"stopped": 900, "cpu": 5})}, false, "2 stalls excused (1 loading modules, 1 stopped)"},
		"inside a load":     {[]instrument.Event{load(900, 150), load(900, 300)}, true, inParse},
		"on a busy host":    {[]instrument.Event{stall("parse", breakdown{"cpu": 300, "throttled": 900})}, true, inParse},
		"with no stack":     {[]instrument.Event{stall("", breakdown{"io": 300})}, true, "held its loop for 300 ms"},
		"still open":        {[]instrument.Event{open}, true, inParse},
		"explained later":   {[]instrument.Event{open, explained}, false, "1 stall excused"},
		"a storm":           {storm, false, "100 stalls excused (100 preempted)"},
		"folded in a storm": {append(storm, stall("parse", breakdown{"cpu": 300, "preempted": 400})), true, inParse},
		"a lower threshold": {[]instrument.Event{stall("parse", breakdown{"cpu": 30, "preempted": 1})}, true, "30 ms"},
	} {
		if _, o := tell(c.events...); o.Gate.Failed() != c.failed || !strings.Contains(o.Gate.Verdict(), c.says) {
			t.Errorf("%s: %q, want %q", name, o.Gate.Verdict(), c.says)
		}
	}
}

func TestRankingIsBounded(t *testing.T) {
	o := newOutcome(time.Second)
	note := func(function string, ms float64) {
		e := stall(function, breakdown{"cpu": ms})
		e.Seal(time.Now())
		o.note(&e)
	}
	for i := range 5000 {
		note(fmt.Sprint("rare", i), 101)
		note("often", 120)
	}
	note("\x1b[2J"+strings.Repeat("long", 1000), 9000)
	if len(o.problems) > 2*keptProblems {
		t.Errorf("%d problems are kept", len(o.problems))
	}
	lines := o.Ranking()
	if len(lines) != shownProblems+2 {
		t.Fatalf("the ranking is %q", lines)
	}
	for i, want := range map[int]string{1: "10 min 0 s 5000×", 2: `in \x1b[2Jlong`, shownProblems + 1: "4992×  all the others"} {
		if !strings.Contains(lines[i], want) || len(lines[i]) > longestLine+50 {
			t.Errorf("line %d is %q, want %q", i, lines[i], want)
		}
	}
}

func TestANoteIsShownOnce(t *testing.T) {
	first, second := stall("", breakdown{"cpu": 200}), stall("", breakdown{"cpu": 300})
	first.StackNote, second.StackNote = "no\nsymbols", "no\nsymbols"
	text, o := tell(first, second)
	if note := `[no\nsymbols]`; strings.Count(text, note) != 1 || !strings.HasSuffix(o.Ranking()[1], note) {
		t.Errorf("%s%s", text, o.Ranking())
	}
}

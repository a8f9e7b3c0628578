package report

import (
	"fmt"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const (
	// At least keptProblems of the worst problems are remembered, and shownProblems listed.
	keptProblems, shownProblems = 500, 10
	// longestLine is how many characters of a verdict a ranking shows.
	longestLine = 400
)

// Outcome is what a report has told of. It is complete once its Writer is done.
type Outcome struct {
	Loops int
	Gate  Gate

	// open has the latest report of each event that goes on.
	open     map[string]*instrument.Event
	problems []*timeline.Problem
	// events and lostMS sum up all problems, the forgotten ones too.
	events int
	lostMS float64
}

func newOutcome(threshold time.Duration) *Outcome {
	return &Outcome{Gate: Gate{threshold: threshold, excused: map[string]uint64{}}, open: map[string]*instrument.Event{}}
}

// note takes any report. An event counts once, by its last.
func (o *Outcome) note(e *instrument.Event) {
	if e.State == instrument.Ongoing {
		o.open[e.ID] = e
		return
	}
	delete(o.open, e.ID)
	o.count(e)
}

// finish counts the events that are still open.
func (o *Outcome) finish() {
	for _, e := range o.open {
		o.count(e)
	}
	clear(o.open)
}

func (o *Outcome) count(e *instrument.Event) {
	o.Gate.judge(e)
	problem := timeline.ProblemOf(e)
	o.events, o.lostMS = o.events+problem.Count, o.lostMS+problem.TotalMS
	o.problems = append(o.problems, problem)
	if len(o.problems) >= 2*keptProblems {
		o.problems = timeline.Rank(o.problems, keptProblems)
	}
}

// Ranking returns lines that list the worst problems, each with the verdict of its longest event.
func (o *Outcome) Ranking() []string {
	if o.events == 0 {
		return []string{"no problems in " + plural(uint64(o.Loops), "loop")}
	}
	lines := []string{"problems, by time lost:"}
	otherEvents, otherMS := o.events, o.lostMS
	o.problems = timeline.Rank(o.problems, keptProblems)
	for _, p := range o.problems[:min(len(o.problems), shownProblems)] {
		worst := *p.Worst
		worst.Count = 0 // the row has the count
		lines = append(lines, row(p.TotalMS, p.Count, shorten(worst.Verdict()+stackNote(&worst))))
		otherEvents, otherMS = otherEvents-p.Count, otherMS-p.TotalMS
	}
	if otherEvents > 0 {
		lines = append(lines, row(otherMS, otherEvents, "all the others"))
	}
	return lines
}

func row(lostMS float64, count int, text string) string {
	return fmt.Sprintf("%8s %4d×  %s", instrument.FormatDuration(instrument.FromMs(lostMS)), count, text)
}

func shorten(text string) string {
	if characters := []rune(text); len(characters) > longestLine {
		return string(characters[:longestLine]) + "…"
	}
	return text
}

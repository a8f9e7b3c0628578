package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Detail is how much a text report says as it goes.
type Detail int

// Each says all that the one before does.
const (
	// OnlyDrops says what was lost, if anything was.
	OnlyDrops Detail = iota
	// Events has each event's verdict, and a summary of each loop that ends and is not quiet.
	Events
	// AllLoops has the quiet loops too, of which a host has many that poll once.
	AllLoops
)

// Text writes a source's news as it comes. The threshold is that of the outcome's gate.
func Text(source instrument.Source, out io.Writer, detail Detail, threshold time.Duration) (*Writer, *Outcome) {
	outcome, notes := newOutcome(threshold), notes{}
	say := func(least Detail, text string) error {
		if detail < least {
			return nil
		}
		_, err := fmt.Fprintln(out, "loopscope:", text)
		return err
	}
	return start(source, func(notice instrument.Notice) error {
		if e := notice.Event; e != nil {
			outcome.note(e)
			return say(Events, e.Summary+notes.ifNew(e))
		}
		outcome.Loops++
		if notice.Ended.Quiet {
			return say(AllLoops, summary(notice.Ended))
		}
		return say(Events, summary(notice.Ended))
	}, func() error {
		outcome.finish()
		if drops := dropped(source); len(drops) > 0 {
			return say(OnlyDrops, "dropped: "+counts(drops))
		}
		return nil
	}), outcome
}

// notes remembers the stack notes that have been shown for each service.
type notes map[[2]string]bool

// ifNew returns an event's [stackNote], unless its service has had the same.
func (n notes) ifNew(e *instrument.Event) string {
	const mostRemembered = 1024
	key := [2]string{e.Service, e.StackNote}
	if e.StackNote == "" || n[key] {
		return ""
	}
	if len(n) == mostRemembered {
		clear(n)
	}
	n[key] = true
	return stackNote(e)
}

// stackNote returns what to add to a verdict whose stack lacks something.
func stackNote(e *instrument.Event) string {
	if e.StackNote == "" {
		return ""
	}
	return " [" + instrument.Printable(e.StackNote) + "]"
}

// summary sums up a loop in one line.
func summary(s *instrument.Snapshot) string {
	title := instrument.Printable(s.Title())
	life := instrument.FormatDuration(s.Time.Sub(s.Since))
	if s.SharedPoller {
		return fmt.Sprintf("%s: %s in %s; its threads share one poller, so stalls cannot be told", title, plural(s.Iterations, "poll"), life)
	}

	lag := s.Lag()
	text := fmt.Sprintf("%s: %s in %s, %.1f%% busy, lag p99 %s, longest stretch %s", title, plural(s.Iterations, "iteration"),
		instrument.FormatDuration(s.Busy+s.Wait), 100*s.Utilization(),
		instrument.FormatDuration(lag.Quantile(0.99)), instrument.FormatDuration(lag.Max))
	if s.Quiet {
		return text
	}
	if ended := total(s.Stalls); ended > 0 {
		text += fmt.Sprintf(", %s (%s)", plural(ended, "stall"), counts(s.Stalls))
	} else if !stillStalled(s) {
		text += ", no stalls"
	}
	if stillStalled(s) {
		text += ", still stalled"
	}
	return text
}

// Status says in one line for each of the first loops whether it is turning.
func Status(loops []*instrument.Snapshot) (lines []string) {
	const most = 20
	slices.SortFunc(loops, func(a, b *instrument.Snapshot) int { return cmp.Or(a.PID-b.PID, a.TID-b.TID) })
	for _, s := range loops[:min(len(loops), most)] {
		line := fmt.Sprintf("%s is %s", instrument.Printable(s.Title()), s.Liveness)
		switch {
		case s.Liveness == instrument.LiveStalled || s.Liveness == instrument.LiveExited:
			continue // it has had a line of its own
		case s.Liveness == instrument.LiveIdle:
			line += ", asleep in its poller until something wakes it"
		case !s.SharedPoller:
			line += fmt.Sprintf(", %.1f%% busy", 100*s.Recent)
		}
		lines = append(lines, line)
	}
	if len(loops) > most {
		lines = append(lines, "and "+plural(uint64(len(loops)-most), "more loop"))
	}
	return lines
}

func total[K ~string](byName map[K]uint64) (n uint64) {
	for _, count := range byName {
		n += count
	}
	return n
}

func stillStalled(s *instrument.Snapshot) bool {
	return s.LastStall != nil && s.LastStall.State == instrument.Ongoing
}

func counts[K ~string](byName map[K]uint64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts = append(parts, fmt.Sprintf("%d %s", byName[name], strings.ReplaceAll(string(name), "_", " ")))
	}
	return strings.Join(parts, ", ")
}

func plural(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

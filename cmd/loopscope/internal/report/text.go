package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

// Tally is what a report has told of. It is complete once its Writer is done.
type Tally struct{ Loops, StalledLoops int }

// Text writes each event's verdict, and a summary of each loop that ends; of a quiet one only
// with quietToo, since a host has many that poll once.
func Text(source instrument.Source, out io.Writer, quietToo bool) (*Writer, *Tally) {
	tally := &Tally{}
	say := func(text string) error {
		_, err := fmt.Fprintln(out, "loopscope:", text)
		return err
	}
	return start(source, func(notice instrument.Notice) error {
		if notice.Event != nil {
			return say(notice.Event.Summary)
		}
		tally.Loops++
		if endedStalls(notice.Ended) > 0 || stillStalled(notice.Ended) {
			tally.StalledLoops++
		}
		if notice.Ended.Quiet && !quietToo {
			return nil
		}
		return say(summary(notice.Ended))
	}, func() error {
		if drops := dropped(source); len(drops) > 0 {
			return say("dropped: " + counts(drops))
		}
		return nil
	}), tally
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
	if ended := endedStalls(s); ended > 0 {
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

func endedStalls(s *instrument.Snapshot) (n uint64) {
	for _, count := range s.Stalls {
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

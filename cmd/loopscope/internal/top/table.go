package top

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const (
	stripSeconds = 15
	nameWidth    = 32
)

var colours = map[instrument.Liveness]string{
	instrument.LiveStalled: "\x1b[1;31m", instrument.LiveSpinning: "\x1b[35m",
	instrument.LiveSaturated: "\x1b[33m", instrument.LiveExited: "\x1b[2m",
}

var bars = strings.NewReplacer(
	".", " ", "X", " ", "?", " ", "S", "!", "P", "~", "F", "█",
	"0", "▁", "1", "▂", "2", "▂", "3", "▃", "4", "▄", "5", "▄", "6", "▅", "7", "▆", "8", "▇", "9", "█",
)

// table returns a heading and one line for each loop. Nothing that a watched program chose can
// reach the terminal as a control character.
func table(loops []timeline.Loop, now time.Time, coloured bool) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(w, "STATE\tLOOP\tPID\tRUNTIME\tLAST %d S\tUTIL\tLAG P99\tPOOL\tLAST STALL\n", stripSeconds)
	for _, l := range loops {
		cells := row(l, now)
		for i := range cells {
			cells[i] = instrument.Printable(cells[i])
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a Builder takes everything

	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	for i, l := range loops {
		if colour := colours[l.Liveness]; coloured && colour != "" {
			lines[i+1] = colour + lines[i+1] + "\x1b[m"
		}
	}
	if len(loops) == 0 {
		lines = append(lines, "No event loops yet.")
	}
	return lines
}

func row(l timeline.Loop, now time.Time) []string {
	name := []rune(strings.TrimSuffix(l.Service+"/"+l.Thread, "/"))
	if len(name) > nameWidth {
		name = append(name[:nameWidth-1], '…')
	}
	utilization, lag, pool, stall := "-", "-", "-", "-"
	if v := l.Now; v != nil {
		if v.Utilization != nil {
			utilization = fmt.Sprintf("%.0f%%", 100**v.Utilization)
		}
		if v.LagMS != nil {
			lag = instrument.FormatDuration(instrument.FromMs(*v.LagMS))
		}
		if v.PoolQueued != nil {
			pool = fmt.Sprint(*v.PoolQueued)
		}
		if v.Starved {
			pool += " starved"
		}
	}
	if e := l.LastStall; e != nil && e.State == instrument.Ongoing && l.Liveness == instrument.LiveStalled {
		stall = fmt.Sprintf("%s %s, going on", instrument.FormatDuration(max(now.Sub(e.Start), instrument.FromMs(e.DurationMS))), e.Cause)
	} else if e != nil {
		stall = fmt.Sprintf("%s %s, %s ago", instrument.FormatDuration(instrument.FromMs(e.DurationMS)), e.Cause, now.Sub(e.Start).Round(time.Second))
	}
	strip := fmt.Sprintf("%*s", stripSeconds, l.Heartbeat[max(len(l.Heartbeat)-stripSeconds, 0):])
	return []string{string(l.Liveness), string(name), fmt.Sprint(l.PID), l.Runtime, bars.Replace(strip), utilization, lag, pool, stall}
}

// Package render writes an event for use elsewhere: as text for a ticket, and as a pprof profile.
package render

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/loopscope/loopscope/instrument"
)

// Text writes an event as plain text. Every line is [instrument.Printable].
func Text(e *instrument.Event, host string) []byte {
	var b bytes.Buffer
	line := func(format string, args ...any) {
		b.WriteString(instrument.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	field := func(name string, values ...string) {
		if value := strings.TrimSpace(strings.Join(values, " ")); value != "" {
			line("%-10s %s", name+":", value)
		}
	}
	stack := func(title string, frames []instrument.Frame) {
		if len(frames) > 0 {
			line("")
			line("%s", title)
		}
		for _, f := range frames {
			mark, place := " ", cmp.Or(f.File, f.Module)
			if f.User {
				mark = "*"
			}
			if f.Line > 0 {
				place += fmt.Sprint(":", f.Line)
			}
			line("%s", strings.TrimRight(fmt.Sprintf("  %s %s  %s", mark, f.Function, place), " "))
		}
	}

	line("%s", e.Summary)
	line("")
	field("Began", e.Start.UTC().Format(time.RFC3339Nano))
	field("Host", host)
	field("Runtime", e.Runtime, e.RuntimeVersion)
	field("Container", e.ContainerName, e.Container)
	field("Pod", e.Namespace, e.Pod)
	var spent []string
	for _, cause := range slices.SortedFunc(maps.Keys(e.Breakdown), func(a, b instrument.Cause) int {
		return cmp.Or(cmp.Compare(e.Breakdown[b], e.Breakdown[a]), cmp.Compare(a, b))
	}) {
		spent = append(spent, fmt.Sprint(cause, " ", instrument.FormatDuration(instrument.FromMs(e.Breakdown[cause]))))
	}
	field("Time", strings.Join(spent, ", "))
	field("Syscall", e.Syscall, e.Target)
	field("Advice", e.Advice)
	field("Event", e.ID)
	field("Note", e.StackNote)
	stack("Stack, innermost first (* is your code):", e.Stack)
	for _, w := range e.Workers {
		stack(fmt.Sprintf("Pool thread %d: %s %s %s", w.TID, w.Job, w.Syscall, w.Target), w.Stack)
	}
	return b.Bytes()
}

// Profile returns an event's samples as a profile, by count and by time. A stack without samples
// counts as one.
func Profile(e *instrument.Event) *profile.Profile {
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}, {Type: "time", Unit: "nanoseconds"}},
		TimeNanos:  e.Start.UnixNano(), DurationNanos: int64(e.Duration()), Comments: []string{e.Summary},
	}
	functions := map[instrument.Frame]*profile.Function{}
	locations := map[instrument.Frame]*profile.Location{}
	locate := func(f instrument.Frame) *profile.Location {
		name := f.Callee()
		if functions[name] == nil {
			functions[name] = &profile.Function{ID: uint64(len(p.Function) + 1), Name: f.Function, Filename: cmp.Or(f.File, f.Module), StartLine: int64(f.StartLine)}
			if f.CodeID != "" { // pprof's views tell functions apart by name alone
				functions[name].Name = fmt.Sprint(f.Function, " ", path.Base(f.File), ":", f.StartLine)
			}
			p.Function = append(p.Function, functions[name])
		}
		if locations[f] == nil {
			locations[f] = &profile.Location{
				ID: uint64(len(p.Location) + 1), Line: []profile.Line{{Function: functions[name], Line: int64(f.Line)}},
			}
			p.Location = append(p.Location, locations[f])
		}
		return locations[f]
	}

	samples := e.Samples
	if len(samples) == 0 {
		samples = []instrument.Sample{{Stack: e.Stack, Count: 1, MS: e.DurationMS}}
	}
	if samples[0].MS == 0 { // the first release stored no times
		p.SampleType = p.SampleType[:1]
	}
	for _, sample := range samples {
		out := &profile.Sample{Value: []int64{int64(sample.Count), int64(instrument.FromMs(sample.MS))}[:len(p.SampleType)]}
		for _, f := range sample.Stack {
			out.Location = append(out.Location, locate(f))
		}
		p.Sample = append(p.Sample, out)
	}
	return p
}

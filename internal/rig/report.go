package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/loopscope/loopscope/instrument"
)

// Report is what loopscope wrote with --json.
type Report struct {
	// Events holds every report of every event, in order.
	Events []instrument.Event
	Loops  []instrument.Summary
	Drops  map[string]uint64
}

// Latest returns the last report of each event of a type, in order of appearance.
func (r Report) Latest(kind instrument.EventType) (events []instrument.Event) {
	for _, e := range r.Events {
		if i := slices.IndexFunc(events, func(seen instrument.Event) bool { return seen.ID == e.ID }); i >= 0 {
			events[i] = e
		} else if e.Type == kind {
			events = append(events, e)
		}
	}
	return events
}

// ReadReport reads the whole lines of a --json file, which need not exist yet.
func ReadReport(t testing.TB, path string) (r Report) {
	t.Helper()
	text, _ := os.ReadFile(path)
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var head struct {
			Type  string
			Drops map[string]uint64
		}
		err := json.Unmarshal(line, &head)
		switch {
		case err != nil:
		case head.Type == "drops":
			r.Drops = head.Drops
		case head.Type == "loop":
			r.Loops = append(r.Loops, instrument.Summary{})
			err = json.Unmarshal(line, &r.Loops[len(r.Loops)-1])
		default:
			r.Events = append(r.Events, instrument.Event{})
			err = json.Unmarshal(line, &r.Events[len(r.Events)-1])
		}
		if err != nil {
			t.Fatalf("%v: %s", err, line)
		}
	}
	return r
}

// Loopscope is a running loopscope command with a --json report.
type Loopscope struct {
	*Process
	json string
}

// StartLoopscope starts "loopscope command --json FILE arguments...", with more variables in its environment.
func StartLoopscope(t testing.TB, environment []string, command string, arguments ...string) *Loopscope {
	t.Helper()
	return startThrough(t, nil, environment, command, arguments)
}

func startThrough(t testing.TB, wrapper, environment []string, command string, arguments []string) *Loopscope {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.jsonl")
	line := slices.Concat(wrapper, []string{Binary(t), command, "--json", path}, arguments)
	cmd := Command(line[0], line[1:]...)
	cmd.Env = append(cmd.Env, environment...)
	return &Loopscope{Start(t, cmd), path}
}

// Report returns what has been reported so far.
func (l *Loopscope) Report() Report {
	l.t.Helper()
	return ReadReport(l.t, l.json)
}

// AwaitEvent waits for a report of an event that matches, and returns the first.
func (l *Loopscope) AwaitEvent(what string, matches func(instrument.Event) bool) instrument.Event {
	l.t.Helper()
	return await(l.t, what, func() []instrument.Event { return l.Report().Events }, matches)
}

// Run runs a program under "loopscope run" to its end, which must be a success. It returns the
// report, and all that both printed.
func Run(t testing.TB, program ...string) (Report, string) {
	t.Helper()
	l := StartLoopscope(t, nil, "run", append([]string{"--"}, program...)...)
	if status := l.Wait(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	return l.Report(), l.Output()
}

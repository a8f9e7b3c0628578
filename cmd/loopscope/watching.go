package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/spf13/pflag"

	"github.com/loopscope/loopscope/agent"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/console"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/doctor"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/launch"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/report"
	"github.com/loopscope/loopscope/instrument"
)

// watching is what agent, watch and run have in common: an agent and its reports.
type watching struct {
	options  agent.Options
	jsonPath string
	// daemon makes logs of the reports: the JSON file keeps what it holds, and the text is terse.
	daemon bool
	// quiet leaves only the ranking of the text.
	quiet bool

	agent   *agent.Agent
	outcome *report.Outcome
	// metrics is the Prometheus page.
	metrics    http.Handler
	stopExport func()
	text       *report.Writer
	// textOut is where the text goes.
	textOut *console.Queue
	// json is nil without --json, and jsonFile also if that goes to the standard output.
	json     *report.Writer
	jsonFile *os.File
}

func (w *watching) addFlags(flags *pflag.FlagSet) {
	w.options.Threshold = instrument.DefaultThreshold
	flags.Var((*duration)(&w.options.Threshold), "threshold", "a busy stretch longer than this is a stall")
	flags.StringVar(&w.jsonPath, "json", "", "write events and summaries to this `file`, one JSON object a line; - is standard output")
	if !w.daemon {
		flags.BoolVar(&w.quiet, "quiet", false, "print only the problems, ranked at the end")
	}
	flags.IntVar(&w.options.MaxLoops, "max-loops", agent.DefaultMaxLoops, "how many loops can be watched at once; each takes 7 KB")
	flags.BoolVar(&w.options.Tracepoints, "tracepoints", false, "use the epoll tracepoints even where the kernel allows fentry")
	flags.BoolVar(&w.options.PerfUprobes, "perf-uprobes", false, "attach uprobes through perf events even where the kernel has uprobe_multi")
}

// attach loads the probes and starts the reports, with the text going to out. Unless it fails,
// the caller starts the agent and ends with close.
func (w *watching) attach(out *console.Queue) (err error) {
	w.options.Log = slog.Default()
	if w.agent, err = agent.Attach(w.options); err != nil {
		return err
	}
	for _, limit := range doctor.Limits() {
		say(limit)
	}
	if w.metrics, w.stopExport, err = startExport(context.Background(), w.source()); err != nil {
		return errors.Join(err, w.agent.Close())
	}
	if w.jsonPath == "-" {
		out = stderr
		w.json = report.JSON(w.source(), stdout.File)
	} else if w.jsonPath != "" {
		if w.jsonFile, err = w.createJSON(); err != nil {
			return errors.Join(fmt.Errorf("--json: %w; name a file in a folder that can be written", err), w.agent.Close())
		}
		w.json = report.JSON(w.source(), w.jsonFile)
	}
	w.textOut = out
	w.text, w.outcome = report.Text(w.source(), out, w.detail(), w.options.Threshold)
	return nil
}

func (w *watching) detail() report.Detail {
	switch {
	case w.daemon:
		return report.Events
	case w.quiet:
		return report.OnlyDrops
	}
	return report.AllLoops
}

// sumUp ends the text with the problems, or with why there can be none. It must follow close.
func (w *watching) sumUp() {
	if w.outcome.Loops == 0 {
		say("no event loop was seen: no thread waited in epoll")
		return
	}
	for _, line := range w.outcome.Ranking() {
		sayTo(w.textOut, line)
	}
}

// source returns the agent as its readers see it.
func (w *watching) source() instrument.Source { return countingLines{w.agent} }

// countingLines adds the lines that the terminal missed to an agent's drops.
type countingLines struct{ *agent.Agent }

func (a countingLines) Drops() map[string]uint64 {
	drops := a.Agent.Drops()
	drops["output_lines"] = droppedLines()
	return drops
}

// createJSON opens the report's file. A new one is for its owner alone, who under sudo is the caller.
func (w *watching) createJSON() (*os.File, error) {
	file, err := os.OpenFile(w.jsonPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) && w.daemon {
		return os.OpenFile(w.jsonPath, os.O_WRONLY|os.O_APPEND, 0)
	}
	if errors.Is(err, os.ErrExist) {
		return os.OpenFile(w.jsonPath, os.O_WRONLY|os.O_APPEND|os.O_TRUNC, 0)
	}
	if caller, _ := launch.SudoCaller(); err == nil && caller != nil {
		_ = file.Chown(int(caller.Uid), int(caller.Gid)) // some file systems have no owners
	}
	return file, err
}

// close stops the agent and finishes its reports. The one that a reader can hold up comes last.
func (w *watching) close() error {
	err := w.agent.Close()
	<-w.text.Done() // it writes to a queue
	w.stopExport()
	if w.json == nil {
		return err
	}
	if !awaitWritten(w.json.Done()) {
		return errors.Join(err, errors.New("--json: the report is cut short, since it was not read in time"))
	}
	if w.jsonFile != nil {
		err = errors.Join(err, w.jsonFile.Close())
	}
	return errors.Join(err, w.json.Err())
}

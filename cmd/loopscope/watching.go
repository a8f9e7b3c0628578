package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"

	"github.com/spf13/pflag"

	"github.com/loopscope/loopscope/agent"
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

	agent *agent.Agent
	tally *report.Tally
	// metrics is the Prometheus page.
	metrics http.Handler
	// afterwards is what to do, in order, once the agent has closed.
	afterwards []func() error
}

func (w *watching) addFlags(flags *pflag.FlagSet) {
	w.options.Threshold = instrument.DefaultThreshold
	flags.Var((*duration)(&w.options.Threshold), "threshold", "a busy stretch longer than this is a stall")
	flags.StringVar(&w.jsonPath, "json", "", "write events and summaries to this `file`, one JSON object a line; - is standard output")
	flags.IntVar(&w.options.MaxLoops, "max-loops", agent.DefaultMaxLoops, "how many loops can be watched at once; each takes 7 KB")
	flags.BoolVar(&w.options.Tracepoints, "tracepoints", false, "use the epoll tracepoints even where the kernel allows fentry")
	flags.BoolVar(&w.options.PerfUprobes, "perf-uprobes", false, "attach uprobes through perf events even where the kernel has uprobe_multi")
}

// attach loads the probes and starts the reports, with the text going to out. Unless it fails,
// the caller starts the agent and ends with close.
func (w *watching) attach(out io.Writer) (err error) {
	w.options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	if w.agent, err = agent.Attach(w.options); err != nil {
		return err
	}
	for _, limit := range doctor.Limits() {
		say(limit)
	}
	if w.jsonPath == "-" {
		out = os.Stderr
		w.afterwards = append(w.afterwards, report.JSON(w.agent, os.Stdout).Wait)
	} else if w.jsonPath != "" {
		file, err := w.createJSON()
		if err != nil {
			return errors.Join(fmt.Errorf("--json: %w; name a file in a folder that can be written", err), w.close())
		}
		w.afterwards = append(w.afterwards, report.JSON(w.agent, file).Wait, file.Close)
	}
	var flush func() error
	if w.metrics, flush, err = startExport(context.Background(), w.agent); err != nil {
		return errors.Join(err, w.close())
	}
	text, tally := report.Text(w.agent, out, !w.daemon)
	w.tally = tally
	w.afterwards = append(w.afterwards, func() error {
		_ = text.Wait() // there is nowhere to say that the terminal has gone
		return nil
	}, flush)
	return nil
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

func (w *watching) close() error {
	err := w.agent.Close()
	for _, step := range w.afterwards {
		err = errors.Join(err, step())
	}
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/launch"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/report"
	"github.com/loopscope/loopscope/instrument"
)

func watchCommand() *cobra.Command {
	var w watching
	var limit duration
	cmd := &cobra.Command{
		Use:     "watch --pid N",
		Short:   "Explain a running process and its descendants, also one that is already hung",
		Example: "  sudo loopscope watch --pid 4312 --duration 10s",
		Args: func(_ *cobra.Command, arguments []string) error {
			if len(arguments) > 0 {
				return fmt.Errorf("%q follows no flag: give processes as --pid 4312,4313", arguments[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			if err := w.attach(stdout); err != nil {
				return err
			}
			w.agent.Start()
			pids := (*pidList)(&w.options.PIDs)
			stopStatus := func() bool { return false }
			if !w.quiet {
				say(fmt.Sprintf("watching pid %s for stalls over %s", pids, w.options.Threshold))
				stopStatus = time.AfterFunc(time.Second, func() { sayStatus(w.agent.Loops()) }).Stop
			}
			if limit > 0 {
				ctx, stop = context.WithTimeout(ctx, time.Duration(limit))
				defer stop()
			}
			var err error
			for _, pid := range *pids {
				err = errors.Join(err, launch.AwaitExit(ctx, pid))
			}
			stopStatus()
			err = errors.Join(err, w.close())
			w.sumUp()
			return err
		},
	}
	w.addFlags(cmd.Flags())
	cmd.Flags().Var((*pidList)(&w.options.PIDs), "pid", "the process to watch")
	cmd.Flags().Var(&limit, "duration", "stop after this long, rather than at Ctrl-C or when the process exits")
	cobra.CheckErr(cmd.MarkFlagRequired("pid"))
	return cmd
}

// sayStatus answers for the healthy loops, of which nothing would be heard until the end.
func sayStatus(loops []*instrument.Snapshot) {
	if len(loops) == 0 {
		say("no event loop so far: no thread has waited in epoll")
	}
	for _, line := range report.Status(loops) {
		say(line)
	}
}

// untilSignal ends a context at the first signal to stop. A second one ends the program.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(parent, signals...)
	context.AfterFunc(ctx, func() {
		stop()
		if context.Cause(ctx) != context.Canceled { //nolint:errorlint // a signal's cause wraps it
			noteSignal()
		}
	})
	return ctx, stop
}

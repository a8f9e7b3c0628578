package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/probes"
)

func agentCommand() *cobra.Command {
	w := watching{daemon: true}
	var s server
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Watch every loop on the host, or the chosen ones, and serve the dashboard and the API",
		Example: "  sudo loopscope agent --exclude 'redis*'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50) // the heap is mostly histograms, which cost the collector little
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			s.config.Ready = func() {
				w.agent.Start()
				say(fmt.Sprintf("watching for stalls over %s, with %s", w.options.Threshold, w.agent.Mechanism()))
			}
			if err := probes.Ready(); err != nil { // before the data folder is made for the wrong user
				return err
			}
			if err := s.open(); err != nil {
				return err
			}
			defer s.site.Close()
			if err := w.attach(stdout); err != nil {
				return err
			}
			return s.serve(ctx, w.source(), w.metrics, w.close)
		},
	}
	flags := cmd.Flags()
	w.addFlags(flags)
	s.addFlags(flags)
	flags.Var((*pidList)(&w.options.PIDs), "pid", "watch only these processes and their descendants")
	flags.Var((*scopeList)(&w.options.Cgroups), "cgroup", "watch only the processes in these `cgroups` and below them")
	flags.Var((*scopeList)(&w.options.Include), "include", "watch only processes whose service, script, program, runtime, container, pod or namespace matches one of these `patterns`")
	flags.StringSliceVar(&w.options.Exclude, "exclude", nil, "leave out processes that match one of these `patterns`")
	return cmd
}

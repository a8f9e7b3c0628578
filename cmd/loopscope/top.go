package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/daemon"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/top"
)

func topCommand() *cobra.Command {
	var options top.Options
	var dataDir string
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show a running agent's table of loops in the terminal",
		Long: "Show a running agent's table of loops in the terminal, worst first. Press q to leave.\n\n" +
			"The token is LOOPSCOPE_TOKEN or, for an agent on this host, the one in --data-dir.",
		Example: "  sudo loopscope top\n  loopscope top --once | grep stalled",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			options.Token = daemon.CleanToken(os.Getenv("LOOPSCOPE_TOKEN"))
			options.LocalToken = func() (string, error) { return daemon.ReadToken(dataDir) }
			return top.Run(ctx, options, os.Stdin, os.Stdout)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.URL, "url", "http://"+defaultListen, "`address` of the agent's dashboard")
	flags.StringVar(&dataDir, "data-dir", daemon.DefaultDataDir(), "the agent's data `folder`, for its token")
	flags.BoolVar(&options.Once, "once", false, "print the whole table once, as when the output is not a terminal")
	return cmd
}

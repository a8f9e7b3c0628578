package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/demo"
)

func demoCommand() *cobra.Command {
	var s server
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Serve the dashboard over an embedded loop with a switch for each fault; needs no privilege",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			d, err := demo.Start()
			if err != nil {
				return err
			}
			s.config.API.Faults = d
			if err := s.open(); err != nil {
				return errors.Join(err, d.Close())
			}
			defer s.site.Close()
			metrics, flush, err := startExport(ctx, d.Source())
			if err != nil {
				return errors.Join(err, d.Close())
			}
			defer flush()
			return s.serve(ctx, d.Source(), metrics, d.Close)
		},
	}
	s.addListenFlags(cmd.Flags())
	return cmd
}

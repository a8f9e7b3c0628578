package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/api"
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
			d, err := demo.Start(0)
			if err != nil {
				return err
			}
			s.config.API.Faults = switches{d}
			if err := s.open(); err != nil {
				return errors.Join(err, d.Close())
			}
			defer s.close()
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

// switches offers the demo's faults to the API.
type switches struct{ *demo.Demo }

func (s switches) List() (faults []api.Fault) {
	for _, fault := range s.Faults() {
		faults = append(faults, api.Fault(fault))
	}
	return faults
}

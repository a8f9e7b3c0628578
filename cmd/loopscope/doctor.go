package main

import (
	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/doctor"
)

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what this kernel and these privileges allow, and how to get the rest",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return doctor.Examine(stdout.File) },
	}
}

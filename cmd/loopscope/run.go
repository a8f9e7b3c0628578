package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/launch"
)

func runCommand() *cobra.Command {
	var w watching
	var failOnStall bool
	cmd := &cobra.Command{
		Use:     "run [flags] -- COMMAND [ARGUMENT...]",
		Short:   "Start a command, and watch it and its descendants",
		Example: "  sudo loopscope run --fail-on-stall -- npm test",
		Args: func(_ *cobra.Command, arguments []string) error {
			if len(arguments) == 0 {
				return errors.New("no command to run: give one after --")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, arguments []string) error {
			command, err := launch.Prepare(arguments)
			if err != nil {
				return err
			}
			w.options.Children, w.options.SteadySampling = true, failOnStall
			if err := w.attach(stderr); err != nil {
				return err
			}
			w.agent.Start()
			status, err := command.Run()
			if command.AskedToEnd {
				noteSignal()
			}
			closeErr := w.close()
			if err == nil {
				w.sumUp()
			}
			if err == nil && failOnStall {
				say("--fail-on-stall " + w.outcome.Gate.Verdict())
			}
			if status == 0 && failOnStall && w.outcome.Gate.Failed() {
				status = statusStalled
			}
			if status == 0 {
				return errors.Join(err, closeErr)
			}
			if closeErr != nil {
				say(closeErr.Error())
			}
			if command.Interrupted {
				flushOutput()
				launch.DieOfInterrupt()
			}
			return exitStatus(status)
		},
	}
	w.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&failOnStall, "fail-on-stall", false, "exit with status 3 if the program's own code stalled a loop and the command succeeded")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

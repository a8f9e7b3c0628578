// Command loopscope says whether event loops are turning, and if not, what holds them.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/launch"
)

// version is set by the release build.
var version string

// Exit statuses. Besides these, run passes on its command's.
const (
	statusFailed  = 1
	statusUsage   = 2
	statusStalled = 3
)

// exitStatus ends the program with a status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	// A reader that has gone away must not end the watching.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	redirectLogs()
	status := execute()
	flushOutput()
	os.Exit(status)
}

// execute runs the command line, and returns the exit status.
func execute() int {
	root := &cobra.Command{
		Use:           "loopscope",
		Short:         "Says whether event loops are turning, and if not, what holds them",
		Long:          "Says whether event loops are turning, and if not, what holds them.\n\nEvery flag has a variable: --data-dir is LOOPSCOPE_DATA_DIR.",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		agentCommand(),
		watchCommand(),
		runCommand(),
		topCommand(),
		demoCommand(),
		doctorCommand(),
	)
	root.SetOut(stdout.File)
	root.SetErr(stderr)
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(flagsFromEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags())
		understood = err == nil
		return err
	}

	cmd, err := root.ExecuteC()
	var status exitStatus
	var unstartable *launch.Error
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case errors.As(err, &unstartable):
		say(err.Error())
		return unstartable.Status
	case !understood:
		say(fmt.Sprintf("%s; see %s --help", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath()))
		return statusUsage
	default:
		say(strings.ReplaceAll(err.Error(), "\n", "; "))
		return statusFailed
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

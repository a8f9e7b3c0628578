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
	"github.com/loopscope/loopscope/instrument"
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
	case errors.As(err, &status):
		os.Exit(int(status))
	case errors.As(err, &unstartable):
		exit(unstartable.Status, err.Error())
	case !understood:
		exit(statusUsage, fmt.Sprintf("%s; see %s --help", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath()))
	default:
		exit(statusFailed, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

func exit(status int, message string) {
	say(message)
	os.Exit(status)
}

// say tells the operator something, in one line.
func say(message string) { fmt.Fprintln(os.Stderr, "loopscope:", instrument.Printable(message)) }

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

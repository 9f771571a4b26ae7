package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubestow",
		Short: "Mirror Kubernetes resources in a fraction of an informer's memory",
		// A failure is one line, which main prints.
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %q)", err, command.CommandPath()+" --help")
	})
	root.AddCommand(newDemoCommand())
	return root
}

// progressWriter returns the command's stderr if that is a terminal, and otherwise
// discards, so that logs and pipes get no progress.
func progressWriter(command *cobra.Command) io.Writer {
	if file, ok := command.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return io.Discard
}

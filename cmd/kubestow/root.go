package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// newRootCommand returns the command for a command line that starts with the program.
func newRootCommand(commandLine []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubestow",
		Short: "Mirror Kubernetes resources in a fraction of an informer's memory",
		Example: `  kubestow demo                  # See the saving, with no cluster
  kubestow measure -A            # Measure it on your own cluster
  kubestow watch deploy -n shop  # See each change, field by field`,
		Version: buildVersion().Version,
		// A failure is one line, which main prints.
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %q)", err, command.CommandPath()+" --help")
	})
	root.AddCommand(newDemoCommand(), newMeasureCommand(), newWatchCommand(), newVersionCommand())

	program, args := strings.TrimSuffix(filepath.Base(commandLine[0]), ".exe"), commandLine[1:]
	if plugin, ok := strings.CutPrefix(program, "kubectl-"); ok {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + plugin}
		for _, command := range append(root.Commands(), root) {
			command.Example = strings.ReplaceAll(command.Example, "kubestow ", root.DisplayName()+" ")
		}
	} else if strings.HasPrefix(program, "kubectl_complete-") { // How kubectl completes a plugin's arguments.
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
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

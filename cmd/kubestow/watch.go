package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubestow/kubestow/cmd/kubestow/internal/follow"
)

func newWatchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "watch RESOURCE",
		Short: "Print a resource's objects, and then each change with its fields",
		Long: `Print the present objects, and then each change with the fields that changed, until
stopped. It outlives restarts of the API server, and tells of them on stderr.

With --state-dir, a later run prints only what has changed since this one stopped.`,
		Example: `  kubestow watch deploy -n shop
  kubestow watch pods -A --field-selector spec.nodeName=node-7 -o json
  kubestow watch configmaps -A --state-dir ~/.cache/configmaps`,
	}
	flags, format := addClusterFlags(command), addOutputFlag(command)
	var options follow.Options
	command.Flags().BoolVar(&options.ShowSecrets, "show-secrets", false, "print the values of Secrets")
	command.Flags().BoolVar(&options.ShowManagedFields, "show-managed-fields", false, "print metadata.managedFields")
	command.Flags().StringVar(&options.StateDir, "state-dir", "", "keep the objects in this `folder`, and go on from there next time")
	command.Flags().BoolVar(&options.SaveSecrets, "save-secrets", false, "let --state-dir write Secrets to disk, unencrypted")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one resource, as in %q", command.CommandPath()+" pods")
		}
		if options.StateDir == "" && command.Flags().Changed("state-dir") {
			return errors.New("--state-dir needs the path of a folder")
		}
		source, err := flags.Cluster()
		if err != nil {
			return err
		}
		resources, err := source.Resolve(args[0])
		if err != nil {
			return err
		}
		if len(resources) != 1 {
			return fmt.Errorf("%q stands for %d resources, and watch takes one", args[0], len(resources))
		}
		options.Out, options.JSON = command.OutOrStdout(), *format == formatJSON
		options.Tell = func(message string) { tell(command.ErrOrStderr(), message) }
		return follow.Run(command.Context(), source, resources[0], options)
	}
	return command
}

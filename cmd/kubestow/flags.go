package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubestow/kubestow/cmd/kubestow/internal/cluster"
	"github.com/kubestow/kubestow/internal/printable"
)

// An outputFormat is the value of -o.
type outputFormat string

const formatText, formatJSON outputFormat = "text", "json"

func addOutputFlag(command *cobra.Command) *outputFormat {
	format := new(formatText)
	command.Flags().VarP(format, "output", "o", "text or json")
	completeFlag(command, "output", func() ([]string, error) { return []string{string(formatText), string(formatJSON)}, nil })
	return format
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if *f = outputFormat(value); *f != formatText && *f != formatJSON {
		return errors.New("it must be text or json")
	}
	return nil
}

func (f *outputFormat) print(out io.Writer, result fmt.Stringer) error {
	if *f == formatText {
		_, err := io.WriteString(out, result.String())
		return err
	}
	encoded, err := printable.JSON(result, "  ")
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

// addClusterFlags gives a command kubectl's flags, and resources as its arguments.
// The help lists only those that say which objects, or it would bury the command's own.
func addClusterFlags(command *cobra.Command) *cluster.Flags {
	set := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags := cluster.NewFlags(set)
	set.VisitAll(func(flag *pflag.Flag) {
		switch flag.Name {
		case "kubeconfig", "context", "namespace", "all-namespaces", "selector", "field-selector":
		default:
			flag.Hidden = true
		}
	})
	command.Flags().AddFlagSet(set)
	command.Long += "\n\nkubectl's other flags, such as --as, --server and --token, work too."

	completeFlag(command, "context", flags.Contexts)
	completeFlag(command, "namespace", func() ([]string, error) { return flags.Namespaces(command.Context()) })
	command.ValidArgsFunction = completeWith(flags.ResourceNames)
	return flags
}

func completeFlag(command *cobra.Command, name string, choices func() ([]string, error)) {
	if err := command.RegisterFlagCompletionFunc(name, completeWith(choices)); err != nil {
		panic(err) // The flag is misspelt.
	}
}

func completeWith(choices func() ([]string, error)) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (matches []cobra.Completion, _ cobra.ShellCompDirective) {
		all, err := choices()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		for _, choice := range all {
			if strings.HasPrefix(choice, typed) {
				matches = append(matches, printable.Text(choice))
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

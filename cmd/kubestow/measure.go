package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubestow/kubestow/cmd/kubestow/internal/cluster"
	"github.com/kubestow/kubestow/cmd/kubestow/internal/dump"
	"github.com/kubestow/kubestow/cmd/kubestow/internal/measure"
	"github.com/kubestow/kubestow/internal/printable"
)

func newMeasureCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "measure [RESOURCE...]",
		Short: "Measure what client-go and kubestow would hold for a cluster or a dump",
		Long: fmt.Sprintf(`List each resource, and measure the memory that its objects take in a client-go
informer and in kubestow. With no resource named, measure all that have objects:
cluster-scoped ones only with -A.
Nothing is written to the cluster, and what you may not list is skipped and named.

With -f, read a dump in place of a cluster: JSON or YAML, as a list or one object
after another, gzipped or not. A JSON object or a YAML document may have %d MiB,
and be nested %d deep. A JSON list may have any size, if its items name their
kinds or it names its own before them.`, dump.MaxHeld>>20, dump.MaxDepth),
		Example: `  kubestow measure -A
  kubestow measure po deploy.apps -n shop -l app=web
  kubestow measure -f pods.json.gz -o json
  kubectl get pods -A -o json --show-managed-fields | kubestow measure -f -`,
	}
	flags, format := addClusterFlags(command), addOutputFlag(command)
	var files []string
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "read this `file`, or - for standard input")
	command.RunE = func(command *cobra.Command, resources []string) (err error) {
		var report *measure.Report
		line := progressLine{out: progressWriter(command), drawnAt: time.Now()}
		switch {
		case len(files) > 1 || len(files) == 1 && len(resources) > 0:
			return errors.New("-f takes one file, and no resources with it (join JSON files with cat, or YAML files with --- between them, and pass -f -)")
		case len(files) == 1:
			report, err = measureFile(command, files[0], flags, line.draw)
		default:
			var source *cluster.Cluster
			if source, err = flags.Cluster(); err == nil {
				report, err = measure.Cluster(command.Context(), source, resources, line.draw)
			}
		}
		if line.wipe(); err != nil {
			return err
		}
		return format.print(command.OutOrStdout(), report)
	}
	return command
}

func measureFile(command *cobra.Command, name string, flags *cluster.Flags, progress measure.Progress) (*measure.Report, error) {
	selection, err := flags.Selection()
	if err != nil {
		return nil, err
	}
	if !selection.Fields.Empty() {
		return nil, errors.New("--field-selector needs a cluster, and does not work with -f")
	}
	in := command.InOrStdin()
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	// Reading can block for good, and there is nothing to tidy, so Ctrl-C may just end it.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	report, err := measure.File(in, selection, progress)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return report, nil
}

// A progressLine is redrawn in the caller's goroutine, since another would disturb
// the heap that is being measured.
type progressLine struct {
	out     io.Writer
	drawnAt time.Time
	width   int
}

func (p *progressLine) draw(what string, objects int) {
	if time.Since(p.drawnAt) < 100*time.Millisecond {
		return
	}
	text := fmt.Sprintf("Reading %.50s: %s objects", printable.Text(what), printable.Count(objects))
	p.drawnAt, p.width = time.Now(), max(p.width, len(text))
	fmt.Fprintf(p.out, "\r%-*s", p.width, text)
}

func (p *progressLine) wipe() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%s\r", strings.Repeat(" ", p.width))
	}
}

// Command apicheck compares what users can depend on with the baseline in api/.
// Run it with make api, or with make api-record to record the baseline again.
//
// The baseline is text with one fact on each line, so that a diff shows what a
// change does to users. apidiff's baseline is binary, and tied to a compiler.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	record := flag.Bool("record", false, "record the baseline instead of checking it")
	flag.Parse()
	if err := run("..", *record); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(root string, record bool) error {
	var failures []error
	for _, surface := range []struct {
		file string
		list func() ([]string, error)
	}{
		{"go.txt", func() ([]string, error) { return listPackages(root) }},
		{"command.txt", func() ([]string, error) { return listCommands(filepath.Join(root, "cmd", "kubestow")) }},
		{"metrics.txt", listMetrics},
		{"debug.txt", listDebugPage},
	} {
		facts, err := surface.list()
		if err == nil {
			if recorded := baseline(filepath.Join(root, "api", surface.file)); record {
				err = recorded.record(facts)
			} else {
				err = recorded.check(facts)
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("api/%s: %w", surface.file, err))
		}
	}
	return errors.Join(failures...)
}

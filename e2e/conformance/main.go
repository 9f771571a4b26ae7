// Command conformance runs the peers' own tests on kubestow's adapters. It takes
// them from the module cache, and swaps the constructors in a temporary folder.
//
// Run it in the e2e module:
//
//	go run ./conformance [-suite NAME]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
)

func suites() []suite { return []suite{clientGoSuite(), controllerRuntimeSuite()} }

func main() {
	only := flag.String("suite", "", "run only the suite of this `name`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := runSuites(ctx, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuites(ctx context.Context, only string) error {
	var (
		names []string
		errs  []error
	)
	for _, s := range suites() {
		names = append(names, s.name)
		if only != "" && only != s.name {
			continue
		}
		if err := s.check(ctx, os.Stdout); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	if only != "" && !slices.Contains(names, only) {
		return fmt.Errorf("there is no suite %q: choose from %q", only, names)
	}
	return errors.Join(errs...)
}

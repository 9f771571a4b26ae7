package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
)

// A suite is one peer's tests.
type suite struct {
	name string
	// expected is the number of tests that must pass.
	expected int
	// exceptions gives, by name, the reason why a test fails or cannot be run.
	exceptions map[string]string
	// run puts the tests in an empty folder, and runs them. A test that fails is an
	// outcome, and no error.
	run func(ctx context.Context, folder string) ([]outcome, error)
}

// An outcome is the result of a test that ran.
type outcome struct {
	name   string
	passed bool
	output string
}

func (s suite) check(ctx context.Context, report io.Writer) error {
	folder, err := os.MkdirTemp("", "kubestow-conformance-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	outcomes, err := s.run(ctx, folder)
	if err != nil {
		return err
	}
	return s.judge(outcomes, report)
}

func (s suite) judge(outcomes []outcome, report io.Writer) error {
	var errs []error
	passed := 0
	for _, o := range outcomes {
		_, excepted := s.exceptions[o.name]
		switch {
		case o.passed && excepted:
			errs = append(errs, fmt.Errorf("%s passes: take it off the list of exceptions", o.name))
		case o.passed:
			passed++
		case !excepted:
			errs = append(errs, fmt.Errorf("%s failed:\n%s", o.name, o.output))
		}
	}
	if passed < s.expected {
		errs = append(errs, fmt.Errorf("%d tests passed, and %d were expected to", passed, s.expected))
	}
	fmt.Fprintf(report, "%s: %d passed, %d excepted\n", s.name, passed, len(s.exceptions))
	for _, name := range slices.Sorted(maps.Keys(s.exceptions)) {
		fmt.Fprintf(report, "  %s: %s\n", name, s.exceptions[name])
	}
	return errors.Join(errs...)
}

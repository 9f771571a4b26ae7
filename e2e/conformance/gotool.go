package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// moduleFolder returns where the module cache has the e2e module's version of a module.
func moduleFolder(ctx context.Context, module string) (string, error) {
	command := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	command.Stderr = os.Stderr
	output, err := command.Output()
	folder := strings.TrimSpace(string(output))
	if err != nil {
		return "", fmt.Errorf("finding %s: %w", module, err)
	}
	if folder == "" {
		return "", fmt.Errorf("%s is not in the module cache: run go mod download", module)
	}
	return folder, nil
}

// goTest runs the Go files in a folder as one package, with the dependencies of
// the working folder's module. It returns the outcome of each top-level test.
func goTest(ctx context.Context, folder string, flags ...string) ([]outcome, error) {
	files, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return nil, err
	}
	// Upstream's tests need modules that this one does not, so they get a copy of its files.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(name)
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), content, 0o600)
		}
		if err != nil {
			return nil, err
		}
	}
	test := []string{"test", "-json", "-count=1", "-vet=off", "-mod=mod", "-modfile=" + filepath.Join(folder, "go.mod")}
	command := exec.CommandContext(ctx, "go", slices.Concat(test, files, flags)...)
	command.Stderr = os.Stderr
	events, runErr := command.Output()

	var outcomes []outcome
	output := map[string]string{} // By test. The package's own is under "".
	for decoder := json.NewDecoder(bytes.NewReader(events)); decoder.More(); {
		var event struct{ Action, Test, Output string }
		if err := decoder.Decode(&event); err != nil {
			return nil, fmt.Errorf("reading the output of go test: %w", err)
		}
		test, _, isSubtest := strings.Cut(event.Test, "/")
		output[test] += event.Output
		if test != "" && !isSubtest && (event.Action == "pass" || event.Action == "fail") {
			outcomes = append(outcomes, outcome{test, event.Action == "pass", output[test]})
			delete(output, test)
		}
	}
	if runErr != nil && !slices.ContainsFunc(outcomes, func(o outcome) bool { return !o.passed }) {
		return nil, fmt.Errorf("go test: %w, outside any finished test:\n%s", runErr, output)
	}
	return outcomes, nil
}

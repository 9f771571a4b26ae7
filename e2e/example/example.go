// Package example builds and runs the programs in examples/, for tests.
package example

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Build compiles an example, under -race if the test is, and returns its path.
func Build(t *testing.T, name string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), name+".exe") // Windows needs the suffix, and the others don't mind.
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binary)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Args = append(build.Args, "-race")
	}
	build.Dir = filepath.Join("..", "..", "examples", name)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

// Start runs an example until the test ends, when it must stop cleanly on an interrupt.
func Start(t *testing.T, name string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	program := exec.CommandContext(t.Context(), Build(t, name), args...)
	program.Stdout, program.Stderr = &output, &output
	program.Cancel = func() error { return program.Process.Signal(os.Interrupt) }
	if err := program.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = program.Wait() // It reports the cancellation, even after a clean exit.
		if !program.ProcessState.Success() || t.Failed() {
			t.Errorf("%s ended with %s:\n%s", name, program.ProcessState, &output)
		}
	})
}

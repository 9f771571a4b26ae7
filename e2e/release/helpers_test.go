package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	module   = "github.com/kubestow/kubestow"
	checkout = "../.."
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(content)
}

func write(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), mode))
}

// A shell runs commands in one folder with one environment.
type shell struct {
	dir string
	env []string
}

func inCheckout() shell { return shell{checkout, os.Environ()} }

func (s shell) in(dir string) shell { return shell{dir, s.env} }

func (s shell) with(env ...string) shell { return shell{s.dir, slices.Concat(s.env, env)} }

// try returns what the command printed to stdout and to stderr.
func (s shell) try(t *testing.T, name string, args ...string) (string, string, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = s.dir, s.env, &stdout, &stderr
	err := command.Run()
	return strings.TrimSpace(stdout.String()), stderr.String(), err
}

func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	started := time.Now()
	stdout, stderr, err := s.try(t, name, args...)
	if err != nil {
		t.Fatalf("%s %q: %v\n%s\n%s", name, args, err, stdout, stderr)
	}
	if took := time.Since(started); took > time.Second {
		t.Logf("%s %q took %.0f s", filepath.Base(name), args, took.Seconds())
	}
	return stdout
}

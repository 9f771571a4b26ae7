package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed controllerruntime_shim.go.txt
var controllerRuntimeShim []byte

// ginkgoTest is the Go test that runs all the specs.
const ginkgoTest = "TestSource"

func controllerRuntimeSuite() suite {
	return suite{name: "controller-runtime", expected: 274, run: runControllerRuntimeTests}
}

func runControllerRuntimeTests(ctx context.Context, folder string) ([]outcome, error) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return nil, errors.New("KUBEBUILDER_ASSETS is not set: set it to the output of hack/install-control-plane.sh")
	}
	if err := copyControllerRuntimeTests(ctx, folder); err != nil {
		return nil, err
	}
	report := filepath.Join(folder, "report.json")
	tests, err := goTest(ctx, folder, "-timeout=15m",
		"-ginkgo.no-color", "-ginkgo.json-report="+report)
	if err != nil {
		return nil, err
	}
	specs, err := readSpecs(report)
	if err != nil {
		return nil, fmt.Errorf("reading Ginkgo's report: %w\n%v", err, tests)
	}
	// The test that holds the specs counts only if it fails for no spec's reason.
	someSpecFailed := slices.ContainsFunc(specs, func(o outcome) bool { return !o.passed })
	tests = slices.DeleteFunc(tests, func(o outcome) bool { return o.name == ginkgoTest && (o.passed || someSpecFailed) })
	return append(tests, specs...), nil
}

// copyControllerRuntimeTests takes the files that use only the public interface.
// The other two test upstream's private types.
func copyControllerRuntimeTests(ctx context.Context, folder string) error {
	module, err := moduleFolder(ctx, "sigs.k8s.io/controller-runtime")
	if err != nil {
		return err
	}
	constructor := [2]string{`\bcache\.New\b`, "newStowCache"}
	for name, swap := range map[string][2]string{
		"cache_test.go":          constructor,
		"informer_cache_test.go": constructor,
		"cache_suite_test.go":    {`&envtest\.Environment\{\}`, "newLoopbackEnvironment()"},
	} {
		source, err := os.ReadFile(filepath.Join(module, "pkg", "cache", name))
		if err != nil {
			return err
		}
		pattern := regexp.MustCompile(swap[0])
		if !pattern.Match(source) {
			return fmt.Errorf("%s has no %s to swap", name, pattern)
		}
		if err := os.WriteFile(filepath.Join(folder, name), pattern.ReplaceAll(source, []byte(swap[1])), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(folder, "shim_test.go"), controllerRuntimeShim, 0o600)
}

// readSpecs returns the outcome of each spec that ran.
func readSpecs(report string) ([]outcome, error) {
	content, err := os.ReadFile(report)
	if err != nil {
		return nil, err
	}
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
			Failure                           struct {
				Message  string
				Location struct{ LineNumber int }
			}
		}
	}
	if err := json.Unmarshal(content, &suites); err != nil {
		return nil, err
	}
	var outcomes []outcome
	for _, suite := range suites {
		for _, spec := range suite.SpecReports {
			if spec.LeafNodeType == "It" && spec.State != "skipped" && spec.State != "pending" {
				outcomes = append(outcomes, outcome{
					name:   strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " / "),
					passed: spec.State == "passed",
					output: fmt.Sprintf("line %d: %s", spec.Failure.Location.LineNumber, spec.Failure.Message),
				})
			}
		}
	}
	return outcomes, nil
}

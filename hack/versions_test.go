// Package hack tests that the scripts and the docs agree. It is in the root module
// because go test's cache ignores changes to files outside a test's module.
package hack

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// find returns what the pattern's group matches in a file of the checkout.
func find(t *testing.T, file, pattern string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", file))
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(string(content))
	if match == nil {
		t.Fatalf("nothing in %s matches %s", file, pattern)
	}
	return match[1]
}

func minor(version string) string { return version[:strings.LastIndex(version, ".")] }

func TestTheStatedVersionsAreTheTestedOnes(t *testing.T) {
	const page, script = "docs/compatibility.md", "hack/install-control-plane.sh"
	required := func(goMod, path string) string { return find(t, goMod, `^\t`+path+` (\S+)`) }
	expect := func(file, pattern, want string) {
		t.Helper()
		if got := find(t, file, pattern); got != want {
			t.Errorf("%s says %q at %s, want %q", file, got, pattern, want)
		}
	}

	// Users get the versions of the first module, and the real-server tests those of the second.
	for _, goMod := range []string{"go.mod", "e2e/go.mod"} {
		goVersion := minor(find(t, goMod, `^go (\S+)`))
		expect(page, `^\| Go \| (.*?) \|`, goVersion)
		expect("README.md", `\bGo\s(\d+\.\d+)`, goVersion)
		expect(".github/workflows/ci.yml", `go-version: "(.*)"`, goVersion+".x")
		for name, path := range map[string]string{"client-go": "k8s.io/client-go", "controller-runtime": "sigs.k8s.io/controller-runtime"} {
			expect(page, `^\| `+name+` \| (v[\d.]+)`, required(goMod, path))
		}
	}
	expect(script, `setup-envtest@(\S+)`, required("go.mod", "sigs.k8s.io/controller-runtime"))

	older, newest := strings.Fields(find(t, "Makefile", `^OLDER_KUBERNETES \?= (.*)`)), find(t, script, `^kubernetes_version=(\S+)`)
	expect(page, `^\| Kubernetes \| (.*?) \|`, minor(older[0])+" to "+minor(newest))
	expect(page, "on (\\S+) \\(`make test`\\)", newest)
	expect(page, "adapters on (.+) \\(`make test-older`\\)", strings.Join(older, " and "))
}

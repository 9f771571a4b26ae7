package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestVersionHelpAndCompletion(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"version":                    "kubestow v9.8.7 (client-go v0.",
		"version -o json":            `"version": "v9.8.7"`,
		"measure --help":             "Examples:\n  kubestow measure -A",
		"completion bash":            "__start_kubestow",
		"__complete watch deploy":    "deployments.apps\n",
		"__complete watch -n kube-s": "kube-system\n",
	} {
		p := kubestow(t, strings.Fields(args)...)
		must(t, p.Run())
		assertContains(t, p.stdout.String(), want)
	}
}

func TestAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"kubectl-stow", "kubectl-kubestow", "kubectl_complete-stow"} {
		must(t, os.Symlink(executable, filepath.Join(dir, name)))
	}
	for args, want := range map[string]string{
		"stow watch --help":     "Usage:\n  kubectl stow watch RESOURCE [flags]\n\nExamples:\n  kubectl stow watch deploy",
		"kubestow measure ns":   "namespaces ",
		"__complete stow measu": "measure",
	} {
		p := command(t, plane.Kubectl(), strings.Fields(args)...)
		p.Env = append(p.Env, "PATH="+dir)
		must(t, p.Run())
		assertContains(t, p.stdout.String(), want)
	}
}

func TestAFailureIsOneLine(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "broken.json")
	must(t, os.WriteFile(file, []byte("{\n\"kind\" \"Pod\"}"), 0o600))
	nobody := kubeconfigFor(t, plane.UserConfig("nobody"))
	for args, want := range map[string]string{
		"measure gizmos":                    `the server has no resource "gizmos"`,
		"measure po -o yaml":                "it must be text or json",
		"measure po -l a=(":                 "invalid --selector",
		"measure po --field-selector a=b":   "field label not supported",
		"measure po --context elsewhere":    `context "elsewhere" does not exist`,
		"measure po --kubeconfig " + nobody: "pods is forbidden",
		"measure -f " + file:                "broken.json: line 2, column 8: malformed JSON",
		"measure -f " + file + ".gz":        "no such file",
		"watch":                             "name one resource",
		"watch all":                         "watch takes one",
		"watch pod/web":                     "--field-selector metadata.name=NAME",
		"watch po --field-selector a=b":     "check the selectors",
		"watch po --kubeconfig " + nobody:   "grant this client list and watch on pods",
		"watch po --state-dir " + file:      "cannot use --state-dir",
		"watch secrets --state-dir " + file: "add --save-secrets",
	} {
		kubestow(t, strings.Fields(args)...).fail(t, want)
	}
}

func TestDemoNeedsNoCluster(t *testing.T) {
	t.Parallel()
	demo := kubestow(t, "demo", "--pods", "7", "--duration", "200ms")
	must(t, demo.Run())
	assertContains(t, demo.stdout.String(), "Both mirrors equal the server.", "Memory once synced")
}

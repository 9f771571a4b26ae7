package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/controlplane"
)

// patience is how long a test waits for what should come at once.
const patience = time.Minute

// These are shared. Each test keeps to namespaces of its own.
var (
	plane      *controlplane.ControlPlane
	executable string
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "kubestow-cli")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	executable = filepath.Join(dir, "kubestow")
	build := exec.Command("go", "build", "-o", executable, "-ldflags", "-X main.version=v9.8.7")
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Args = append(build.Args, "-race")
	}
	build.Dir = filepath.Join("..", "..", "cmd", "kubestow")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	if plane, err = controlplane.Start(context.Background(), controlplane.Options{}); err != nil {
		return err
	}
	defer plane.Close()
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "cli-"}}
	namespace, err := plane.Client().CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	must(t, err)
	return namespace.Name
}

func kubeconfigFor(t *testing.T, config *rest.Config) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, controlplane.WriteKubeconfig(path, config))
	return path
}

// An output gathers what a process writes.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	*exec.Cmd
	stdout, stderr output
}

// command returns a process that knows only the shared control plane, and has the
// binary's folder as its home.
func command(t *testing.T, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), program, args...)}
	p.Env = []string{"KUBECONFIG=" + plane.Kubeconfig(), "HOME=" + filepath.Dir(executable), "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func kubestow(t *testing.T, args ...string) *process { return command(t, executable, args...) }

// succeed runs the process, which must say nothing on stderr, and returns its stdout.
func (p *process) succeed(t *testing.T) string {
	t.Helper()
	if err := p.Run(); err != nil || p.stderr.String() != "" {
		t.Fatalf("%q gave %v and %s", p.Args[1:], err, &p.stderr)
	}
	return p.stdout.String()
}

// fail runs the process, which must fail with one line.
func (p *process) fail(t *testing.T, want string) {
	t.Helper()
	must(t, p.Start())
	defer time.AfterFunc(patience, func() { _ = p.Process.Kill() }).Stop()
	err := p.Wait()
	if line := p.stderr.String(); p.ProcessState.ExitCode() != 1 || p.stdout.String() != "" || strings.Count(line, "\n") != 1 || !strings.Contains(line, want) {
		t.Errorf("%q gave %v, %q and %q, want a failure and one line with %q", p.Args[1:], err, &p.stdout, line, want)
	}
}

func (p *process) start(t *testing.T) *process {
	t.Helper()
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() }) // The test's context has killed it by then.
	return p
}

// stop ends the process as Ctrl-C does, and returns its stdout.
func (p *process) stop(t *testing.T) string {
	t.Helper()
	must(t, p.Process.Signal(os.Interrupt))
	if err := p.Wait(); err != nil {
		t.Fatalf("got %v and %s", err, &p.stderr)
	}
	return p.stdout.String()
}

// await waits until the process has printed text, on either stream.
func (p *process) await(t *testing.T, text string) {
	t.Helper()
	if !eventually(func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) }) {
		t.Fatalf("no %q in:\n%s%s", text, &p.stdout, &p.stderr)
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

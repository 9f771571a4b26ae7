//go:build linux || darwin

package podsync

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/e2e/example"
)

const nodeName = "process-node"

// A cluster is a control plane with one processnode.
type cluster struct {
	kubernetes.Interface
	binary, kubeconfig, dir string
	agent                   *exec.Cmd
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{dir: t.TempDir(), binary: example.Build(t, "processnode")}
	plane := controlplane.New(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	c.Interface, c.kubeconfig = plane.Client(), plane.Kubeconfig()
	t.Cleanup(func() {
		c.signalAgent(syscall.SIGKILL)
		log := c.read("agent.log")
		if t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, password) {
			t.Errorf("the agent's log:\n%s", log)
		}
	})
	c.startAgent(t)
	return c
}

func (c *cluster) agentCommand(ctx context.Context, name, stateDir string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.binary, "--kubeconfig", c.kubeconfig, "--node-name", name, "--pod-sync-workers", "3",
		"--state-dir", filepath.Join(c.dir, stateDir))
	cmd.Env = []string{"AGENT_ONLY=leaked"}
	return cmd
}

func (c *cluster) startAgent(t *testing.T) {
	log, err := os.OpenFile(filepath.Join(c.dir, "agent.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(t, err)
	defer log.Close()
	agent := c.agentCommand(context.Background(), nodeName, "state") // It outlives a subtest.
	agent.Stderr = log
	check(t, agent.Start())
	c.agent = agent
}

// signalAgent waits for the agent to exit, and returns its exit code.
func (c *cluster) signalAgent(signal os.Signal) int {
	if c.agent == nil {
		return -1
	}
	_ = c.agent.Process.Signal(signal) // It may have exited already.
	_ = c.agent.Wait()
	return c.agent.ProcessState.ExitCode()
}

// read returns a file that pods write under $OUT, or nothing.
func (c *cluster) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(data)
}

// template makes a pod that runs a script, which may write to the folder $OUT.
func (c *cluster) template(app string, restart corev1.RestartPolicy, script string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			RestartPolicy: restart,
			Tolerations:   []corev1.Toleration{{Key: "processnode", Operator: corev1.TolerationOpExists}},
			Containers:    []corev1.Container{c.container("main", script)},
		},
	}
}

func (c *cluster) container(name, script string) corev1.Container {
	return corev1.Container{
		Name: name, Image: "none", Command: []string{"sh", "-c"}, Args: []string{script},
		Env: []corev1.EnvVar{{Name: "OUT", Value: c.dir}},
	}
}

func (c *cluster) createPod(t *testing.T, name string, template corev1.PodTemplateSpec) {
	template.Name = name
	_, err := c.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	check(t, err)
}

// pods describes an app's pods, as in "Running/1" or "Failed/0/exit=3", where the
// first number counts restarts.
func (c *cluster) pods(t *testing.T, app string) string {
	list, err := c.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	check(t, err)
	var pods []string
	for _, pod := range list.Items {
		text := string(pod.Status.Phase)
		for _, status := range pod.Status.ContainerStatuses {
			text += fmt.Sprint("/", status.RestartCount)
			if exit := status.State.Terminated; exit != nil {
				text += fmt.Sprint("/exit=", exit.ExitCode)
			}
		}
		pods = append(pods, text)
	}
	slices.Sort(pods)
	return strings.Join(pods, " ")
}

func (c *cluster) awaitPods(t *testing.T, app, want string) {
	t.Helper()
	await(t, "the pods of "+app, want, func() string { return c.pods(t, app) })
}

// serve is a script that starts a child, which stays. Its arguments name the test's
// folder, the app and the pod, by which awaitProcesses finds it.
func serve(app string) string {
	return `sh -c 'while sleep 1; do :; done' "$OUT:` + app + `:$HOSTNAME" & wait`
}

// awaitProcesses fails at once if it ever sees a pod running twice.
func (c *cluster) awaitProcesses(t *testing.T, app string, want int) {
	t.Helper()
	await(t, "the processes of "+app, want, func() int {
		output, err := exec.Command("ps", "-A", "-ww", "-o", "pgid=,args=").Output()
		check(t, err)
		groups := map[string]string{}
		for line := range strings.Lines(string(output)) {
			if _, pod, ok := strings.Cut(line, c.dir+":"+app+":"); ok {
				group := strings.Fields(line)[0]
				if other, seen := groups[pod]; seen && other != group {
					t.Fatalf("running twice: %s", pod)
				}
				groups[pod] = group
			}
		}
		return len(groups)
	})
}

func await[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	var got T
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		got = get()
		return got == want, nil
	})
	if err != nil {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

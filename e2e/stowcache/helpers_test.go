package stowcache_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubestow/kubestow/e2e/controlplane"
)

// plane is shared. Each test keeps to namespaces of its own.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var err error
	if plane, err = controlplane.Start(context.Background(), controlplane.Options{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer plane.Close()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func admin(t *testing.T) client.Client {
	t.Helper()
	c, err := client.New(plane.Config(), client.Options{})
	must(t, err)
	return c
}

func newNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must(t, admin(t).Create(t.Context(), namespace))
	return namespace.Name
}

// start runs a cache or a manager until the test ends.
func start(t *testing.T, runnable interface{ Start(context.Context) error }) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := runnable.Start(t.Context()); err != nil {
			t.Errorf("Start: %v", err)
		}
	})
	t.Cleanup(running.Wait)
}

// eventually waits until observe returns want.
func eventually(t *testing.T, what, want string, observe func() string) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for got := observe(); got != want; got = observe() {
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %q, want %q", what, got, want)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

package stowtest_test

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

// The manual quotes these tests.

// startMyController returns a function that reports the controller's state.
func startMyController(t *testing.T, server *stowtest.Server) func() health.Watch {
	cache, err := kubestow.New(server.Config())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cache.Close)
	pods, err := kubestow.Watch[corev1.Pod](t.Context(), cache, kubestow.InBackground())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return pods.Status
}

func TestControllerRecoversFromMissingRights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := stowtest.NewServer()
		defer server.Close()

		heal := server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
		status := startMyController(t, server)
		time.Sleep(time.Hour) // Fake time: it returns at once.
		heal()
		time.Sleep(30 * time.Second)
		if status().State != health.Current {
			t.Error(status().LastError)
		}
	})
}

func TestControllerNoticesARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := stowtest.NewServer()
		defer server.Close()
		create := func(name string) {
			if err := server.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		status := startMyController(t, server)

		backup := server.Backup()
		create("lost")
		heal := server.Unreachable()
		server.Restore(backup)
		create("reuses-its-version")
		heal()

		if time.Sleep(time.Minute); status().Events != 3 {
			t.Errorf("want an add, a delete and an add: %+v", status())
		}
	})
}

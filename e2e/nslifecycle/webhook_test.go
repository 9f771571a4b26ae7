// Package nslifecycle_test runs the webhook behind a real kube-apiserver.
package nslifecycle_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/nslifecycle"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// applyManifest applies the example's manifest, with a loopback URL in place of its
// Service. No controller runs, so its Deployment is only validated.
func applyManifest(t *testing.T, plane *controlplane.ControlPlane, webhook *httptest.Server) {
	const service = "service: {namespace: nswebhook, name: nswebhook, path: /validate}"
	manifest, err := os.ReadFile("../../examples/nswebhook/manifest.yaml")
	must(t, err)
	if !strings.Contains(string(manifest), service) {
		t.Fatalf("the manifest lacks the line %q", service)
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	local := strings.NewReplacer(service, "url: "+webhook.URL, "CA_BUNDLE", base64.StdEncoding.EncodeToString(authority))
	apply := exec.CommandContext(t.Context(), plane.Kubectl(), "--kubeconfig", plane.Kubeconfig(), "--cache-dir", t.TempDir(), "apply", "-f", "-")
	apply.Stdin = strings.NewReader(local.Replace(string(manifest)))
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestWebhookStandsInForTheBuiltInPlugin(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{APIServerFlags: []string{"--disable-admission-plugins=NamespaceLifecycle"}})
	ctx, client := t.Context(), plane.Client()
	namespaces, dryRun := client.CoreV1().Namespaces(), []string{metav1.DryRunAll}
	createIn := func(namespace string) error {
		_, err := client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
		return err
	}
	createNamespace := func(name string) {
		_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
	}
	must(t, createIn("missing")) // So the built-in plugin is off.

	// The plugin has the manifest's rights, and its cache a link that can be held.
	webhook := httptest.NewUnstartedServer(nil)
	defer webhook.Close()
	config := plane.Config()
	config.Impersonate.UserName = "system:serviceaccount:nswebhook:nswebhook"
	link, err := plane.NewProxy()
	must(t, err)
	defer link.Close()
	cache, err := kubestow.New(link.Config(config))
	must(t, err)
	defer cache.Close()
	plugin, err := nslifecycle.New(ctx, cache, kubernetes.NewForConfigOrDie(config).CoreV1())
	must(t, err)
	webhook.Config.Handler = plugin
	webhook.StartTLS()
	applyManifest(t, plane, webhook)
	eventually(t, "a missing namespace is refused", func() bool { return apierrors.IsNotFound(createIn("missing")) })

	t.Run("immortal namespaces stay", func(t *testing.T) {
		for _, name := range []string{"default", "kube-system", "kube-public"} {
			if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "may not be deleted") {
				t.Errorf("deleting %s: %v", name, err)
			}
		}
	})

	t.Run("access reviews reveal nothing", func(t *testing.T) {
		_, err := client.AuthorizationV1().LocalSubjectAccessReviews("missing").Create(ctx, &authorizationv1.LocalSubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "someone", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: "missing"}},
		}, metav1.CreateOptions{})
		must(t, err)
	})

	t.Run("a dry run leaves no mark", func(t *testing.T) {
		createNamespace("shop")
		must(t, namespaces.Delete(ctx, "shop", metav1.DeleteOptions{DryRun: dryRun}))
		must(t, createIn("shop"))
		if got := plugin.MarkCount(); got != 0 {
			t.Errorf("%d marks", got)
		}
	})

	t.Run("a lagging cache admits nothing", func(t *testing.T) {
		var names []string
		for i := range 120 { // More than upstream remembers.
			names = append(names, fmt.Sprint("team-", i))
			createNamespace(names[i])
		}
		eventually(t, "the cache has the namespaces", func() bool {
			all, err := namespaces.List(ctx, metav1.ListOptions{})
			return err == nil && cache.Status()[0].Objects == len(all.Items)
		})
		link.Hold()
		createNamespace("new")
		must(t, createIn("new"))
		for _, name := range names {
			must(t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
		}
		expectRefusals := func() {
			for _, name := range names {
				if err := createIn(name); !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
					t.Fatalf("creating in %s: %v", name, err)
				}
			}
		}
		expectRefusals()
		if got := plugin.MarkCount(); got != len(names) {
			t.Errorf("%d marks, want %d", got, len(names))
		}
		must(t, link.Release())
		eventually(t, "the marks are gone", func() bool { return plugin.MarkCount() == 0 })
		expectRefusals()
	})

	t.Run("the cluster can recover while the webhook is down", func(t *testing.T) {
		webhook.Close()
		must(t, createIn("kube-system"))
		must(t, createIn("nswebhook"))
		if err := createIn("shop"); !apierrors.IsInternalError(err) {
			t.Errorf("got %v, want a failure to call the webhook", err)
		}
	})
}

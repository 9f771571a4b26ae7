package stowtest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/stowtest"
)

func (f *fixture) stored(name string) *corev1.Pod {
	return must(f.Get(podResource, "shop", name)).(*corev1.Pod)
}

func TestClientsetWrites(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		ctx, w := f.Context(), f.watchFromNow()
		created := must(f.pods.Create(ctx, pod("a"), metav1.CreateOptions{}))

		changed := created.DeepCopy()
		changed.Spec.NodeName, changed.Status.Phase = "node-1", corev1.PodRunning
		updated := must(f.pods.Update(ctx, changed, metav1.UpdateOptions{}))
		equal(f, "the generation", updated.Generation, 2)
		equal(f, "the phase after Update", updated.Status.Phase, corev1.PodPending)
		f.fails(apierrors.IsConflict, errOf(f.pods.UpdateStatus(ctx, changed, metav1.UpdateOptions{})))
		changed.ResourceVersion = updated.ResourceVersion
		f.ok(errOf(f.pods.UpdateStatus(ctx, changed, metav1.UpdateOptions{})))
		equal(f, "the phase after UpdateStatus", f.stored("a").Status.Phase, corev1.PodRunning)

		apply := applycorev1.Pod("a", "shop").WithFinalizers("example.com/hold")
		for range 2 {
			f.ok(errOf(f.pods.Apply(ctx, apply, metav1.ApplyOptions{FieldManager: "test"})))
		}
		f.wantEvents(w, "ADDED a", "MODIFIED a", "MODIFIED a", "MODIFIED a")

		f.fails(apierrors.IsConflict, f.pods.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("other")))
		f.ok(f.pods.Delete(ctx, "a", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		f.wantEvents(w)
		f.ok(f.pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		f.wantEvents(w, "MODIFIED a")
		f.ok(errOf(f.pods.Patch(ctx, "a", types.JSONPatchType, []byte(`[{"op":"remove","path":"/metadata/finalizers"}]`), metav1.PatchOptions{})))
		f.wantEvents(w, "DELETED a")
	})
}

func TestMalformedWritesAreRefusedAndChangeNothing(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		f.ok(f.Install(widgets))
		f.ok(f.Put(pod("a"), widget("a", 1)))
		before, client := f.Revision(), must(rest.HTTPClientFor(f.Config()))
		for _, path := range []string{"/api/v1/namespaces/shop/pods", "/apis/example.com/v1/namespaces/shop/widgets"} {
			for _, call := range [][2]string{
				{"POST", runtime.ContentTypeJSON}, {"POST", runtime.ContentTypeProtobuf}, {"PUT", runtime.ContentTypeYAML},
				{"PATCH", string(types.MergePatchType)}, {"PATCH", string(types.JSONPatchType)},
				{"PATCH", string(types.StrategicMergePatchType)}, {"PATCH", string(types.ApplyYAMLPatchType)},
			} {
				for _, body := range []string{"", "{", "[1]", "7", "k8s\x00\xff", `{"metadata":7}`, `{"metadata":null}`, `{"kind":"Node"}`, `[{"op":"add"}]`} {
					url := f.Config().Host + path
					if call[0] != "POST" {
						url += "/a"
					}
					req := must(http.NewRequestWithContext(f.Context(), call[0], url, strings.NewReader(body)))
					req.Header.Set("Content-Type", call[1])
					response, err := client.Do(req)
					f.ok(err)
					answer := must(io.ReadAll(response.Body))
					f.ok(response.Body.Close())
					if response.StatusCode/100 != 4 {
						f.Errorf("%s %s %q: %s %s", call, path, body, response.Status, answer)
					}
				}
			}
		}
		equal(f, "the revision", f.Revision(), before)
	})
}

func TestPutStoresAnObjectAsGivenAndSharesNothing(t *testing.T) {
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		given := pod("a")
		given.UID, given.Generation, given.CreationTimestamp = "uid-1", 7, metav1.Unix(1e9, 0)
		given.Labels = map[string]string{"app": "web"}
		given.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
		given.Status.Phase = corev1.PodRunning
		want := given.DeepCopy()
		f.ok(f.Put(given))
		equal(f, "the change to the argument", cmp.Diff(want, given), "")

		given.Labels["app"] = "changed"
		want.ResourceVersion = f.version()
		equal(f, "the difference", cmp.Diff(want, f.stored("a")), "")
		f.wantList(metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "status.phase=Running"}, "a")
	})
}

func TestPutKeepsIdentityUnlessTheUIDChanges(t *testing.T) {
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		w := f.watchFromNow()
		f.putPods("a")
		time.Sleep(time.Minute)
		f.putPods("a")
		f.wantEvents(w, "ADDED a")

		successor := pod("a")
		successor.UID = "uid-2"
		f.ok(f.Put(successor))
		f.wantEvents(w, "DELETED a", "ADDED a")
		equal(f, "the version", f.stored("a").ResourceVersion, f.version())
	})
}

func TestDirectMethodsTakeUnstructuredObjects(t *testing.T) {
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		f.ok(f.Install(widgets))
		asPod := widget("a", 1)
		asPod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		f.ok(f.Put(asPod, widget("a", "large")))
		f.wantList(metav1.ListOptions{}, "a")

		stored := must(f.List(widgets.GroupVersionResource(), ""))
		equal(f, "the spec", fmt.Sprint(stored[0].(*unstructured.Unstructured).Object["spec"]), "map[size:large]")
		equal(f, "the number elsewhere", len(must(f.List(widgets.GroupVersionResource(), "bank"))), 0)
		f.ok(f.Delete(stored...))
		f.fails(apierrors.IsNotFound, f.Delete(stored...))
		f.fails(apierrors.IsNotFound, errOf(f.Get(widgets.GroupVersionResource(), "shop", "a")))
	})
}

func TestPutNamesWhatIsWrong(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		for want, obj := range map[string]runtime.Object{
			"is nil":                  (*corev1.Pod)(nil),
			"needs a name":            pod(""),
			"needs a namespace":       &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}},
			"cannot have a namespace": &corev1.Node{ObjectMeta: pod("a").ObjectMeta},
			"apiVersion and kind":     &unstructured.Unstructured{},
			"Install it first":        widget("a", 1),
		} {
			f.fails(contains(want), f.Put(obj))
		}
		f.fails(contains("is nil"), f.Put(nil))
		f.fails(contains("needs a group"), f.Install(stowtest.CustomKind{Kind: "Widget"}))
	})
}

func TestPutRawServesAnUndecodableObjectUntilRepaired(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		w := f.watchFromNow()
		f.ok(f.PutRaw(pod("bad"), func(mediaType string, encoded []byte) []byte {
			if mediaType == runtime.ContentTypeJSON {
				return append(encoded[:len(encoded)-1], `,"spec":7}`...)
			}
			return append(encoded, 0x12, 1, 0xff) // a spec that ends in mid-field
		}))
		f.wantEvents(w, "ERROR 500", "closed")
		if f.listErr() == nil {
			f.Error("the list was decoded")
		}
		f.wantList(metav1.ListOptions{FieldSelector: "metadata.name!=bad"})
		f.ok(errOf(metadata.NewForConfigOrDie(f.Config()).Resource(podResource).List(f.Context(), metav1.ListOptions{})))

		f.putPods("bad")
		f.wantList(metav1.ListOptions{}, "bad")
	})
}

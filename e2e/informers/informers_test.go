package informers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	clientgo "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/internal/workload"
)

func TestOnARealControlPlane(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	for name, test := range map[string]func(*testing.T, *controlplane.ControlPlane){
		"objects equal client-go's": objectsEqualClientGos,
		"a generated factory":       aGeneratedFactoryIsAdopted,
		"rights granted late":       forbiddenHeals,
		"the work queue example":    theExampleKeepsItsCopies,
	} {
		t.Run(name, func(t *testing.T) { test(t, plane) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until problem returns "".
func eventually(t *testing.T, problem func() string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		found := problem()
		if found == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(found)
		}
	}
}

func run(t *testing.T, informer cache.SharedIndexInformer) cache.Store {
	t.Helper()
	go informer.RunWithContext(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		t.Fatalf("%s has not synced", informer.HasSyncedChecker().Name())
	}
	return informer.GetStore()
}

func objectsEqualClientGos(t *testing.T, plane *controlplane.ControlPlane) {
	const count = 40
	pods, config := slices.Collect(workload.Pods(1, count)), plane.Config()
	check(t, controlplane.Load(t.Context(), plane, slices.Values(pods[:count/2])))
	ourDynamic, err := informers.NewDynamicFactory(config, 0)
	check(t, err)
	ourMetadata, err := informers.NewMetadataFactory(config, 0)
	check(t, err)
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	pairs := map[string][2]cache.Store{
		"typed": {
			run(t, informers.NewSharedInformerFactory(plane.Client(), 0).Core().V1().Pods().Informer()),
			run(t, clientgo.NewSharedInformerFactory(plane.Client(), 0).Core().V1().Pods().Informer()),
		},
		"dynamic": {
			run(t, ourDynamic.ForResource(resource).Informer()),
			run(t, dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0).ForResource(resource).Informer()),
		},
		"metadata": {
			run(t, ourMetadata.ForResource(resource).Informer()),
			run(t, metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(config), 0).ForResource(resource).Informer()),
		},
	}
	check(t, controlplane.Load(t.Context(), plane, slices.Values(pods[count/2:]))) // These come by watch.
	for form, pair := range pairs {
		eventually(t, func() string {
			if ours, theirs := len(pair[0].ListKeys()), len(pair[1].ListKeys()); ours != count || theirs != count {
				return fmt.Sprintf("%s: we have %d pods and client-go has %d, of %d", form, ours, theirs, count)
			}
			return ""
		})
		for _, want := range pair[1].List() {
			got, _, err := pair[0].Get(want)
			check(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%s (-client-go +ours):\n%s", form, diff)
			}
		}
		if reason := pair[0].(health.Reporter).Status()[0].Unpacked; reason != "" {
			t.Errorf("%s is unpacked: %s", form, reason)
		}
	}
}

func aGeneratedFactoryIsAdopted(t *testing.T, plane *controlplane.ControlPlane) {
	factory := externalversions.NewSharedInformerFactory(apiextensions.NewForConfigOrDie(plane.Config()), 0)
	adopted, err := informers.Adopt(factory, []runtime.Object{&apiextensionsv1.CustomResourceDefinition{}})
	check(t, err)
	lister := factory.Apiextensions().V1().CustomResourceDefinitions().Lister()
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)

	crd := controlplane.NewCRD(workload.WidgetKind(), "widgets")
	check(t, plane.InstallCRD(t.Context(), crd))
	eventually(t, func() string {
		got, err := lister.Get(crd.Name)
		if err != nil {
			return err.Error()
		}
		return cmp.Diff(crd.Spec.Versions, got.Spec.Versions)
	})
	if status := adopted.Status()[0]; status.Unpacked != "" || !strings.HasPrefix(status.Resource, "customresourcedefinitions.") {
		t.Errorf("the status is %+v", status)
	}
}

func forbiddenHeals(t *testing.T, plane *controlplane.ControlPlane) {
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(plane.UserConfig("newcomer")), 0)
	lister := factory.Core().V1().Namespaces().Lister()
	factory.StartWithContext(t.Context())
	t.Cleanup(factory.Shutdown)
	eventually(t, func() string {
		if _, err := lister.List(labels.Everything()); !apierrors.IsForbidden(err) {
			return fmt.Sprint("without rights, the error is ", err)
		}
		return ""
	})
	_, err := plane.Grant(t.Context(), "newcomer", "", schema.GroupResource{Resource: "namespaces"}, "list", "watch")
	check(t, err)
	eventually(t, func() string {
		if _, err := lister.Get("kube-system"); err != nil {
			return err.Error()
		}
		return ""
	})
}

package stowcache

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/failure"
	"github.com/kubestow/kubestow/internal/wire"
)

// A form is one of the three ways to hold a kind. Each has its own informer.
type form uint8

const (
	typedForm form = iota
	unstructuredForm
	metadataForm
)

type informerKey struct {
	kind schema.GroupVersionKind
	form form
}

func formOf(object runtime.Object) form {
	switch object.(type) {
	case runtime.Unstructured:
		return unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataForm
	default:
		return typedForm
	}
}

func keyOf(object runtime.Object, scheme *runtime.Scheme) (informerKey, error) {
	kind, err := apiutil.GVKForObject(object, scheme)
	return informerKey{kind, formOf(object)}, err
}

func keyOfItems(list runtime.Object, scheme *runtime.Scheme) (informerKey, error) {
	key, err := keyOf(list, scheme)
	key.kind.Kind = strings.TrimSuffix(key.kind.Kind, "List")
	return key, err
}

// objectType returns an empty object, and the kind that decoded ones carry.
func (k informerKey) objectType(scheme *runtime.Scheme) (runtime.Object, schema.GroupVersionKind, error) {
	switch k.form {
	case unstructuredForm:
		return &unstructured.Unstructured{}, k.kind, nil
	case metadataForm:
		return &metav1.PartialObjectMetadata{}, k.kind, nil
	default:
		object, err := scheme.New(k.kind)
		return object, schema.GroupVersionKind{}, err
	}
}

const (
	// missingGrace is how long reads wait for a kind, whose CRD may be on its way.
	missingGrace = 3 * time.Second
	// maxMissing bounds the kinds that are remembered as missing.
	maxMissing = 1024
)

// kinds finds the resource of a kind.
type kinds struct {
	// Without a mapper from the caller, the client asks for just the kind's group
	// version. A mapper of our own would hold all of the server's discovery.
	mapper  meta.RESTMapper
	client  *wire.Client
	cluster string
	// onAnswer is told why the server could not be asked, or nil.
	onAnswer func(*health.Error)

	mu        sync.Mutex
	graceEnds map[schema.GroupVersionKind]time.Time
}

// find asks once. A missing kind is a bare *meta.NoKindMatchError, which programs
// look for to tell that an optional CRD is absent.
func (k *kinds) find(ctx context.Context, kind schema.GroupVersionKind) (wire.Identity, error) {
	found, err := k.ask(ctx, kind)
	switch {
	case err == nil:
		k.onAnswer(nil)
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.graceEnds, kind)
		return found, nil
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		k.onAnswer(nil)
		return found, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	default:
		failed := k.describe(kind, err)
		k.onAnswer(failed)
		return found, failed
	}
}

func (k *kinds) ask(ctx context.Context, kind schema.GroupVersionKind) (wire.Identity, error) {
	if k.mapper == nil {
		// Upstream's mapper takes no context, so callers do pass one that has ended.
		return k.client.Discover(context.WithoutCancel(ctx), kind.GroupVersion(), kind.Kind, "")
	}
	mapping, err := k.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return wire.Identity{}, err
	}
	return wire.Identity{Kind: kind, Resource: mapping.Resource, ClusterScoped: mapping.Scope.Name() == meta.RESTScopeNameRoot}, nil
}

// await is find for reads. Only those within missingGrace of the first one wait,
// so a program that looks for an optional kind in each reconcile is not slowed.
func (k *kinds) await(ctx context.Context, kind schema.GroupVersionKind) (wire.Identity, error) {
	var backoff failure.Backoff
	for {
		mapping, err := k.find(ctx, kind)
		if _, missing := errors.AsType[*meta.NoKindMatchError](err); !missing {
			return mapping, err
		}
		graceEnd := k.graceEnd(kind)
		if ctx.Err() != nil || !time.Now().Before(graceEnd) {
			return mapping, k.describe(kind, err)
		}
		waiting, cancel := context.WithDeadline(ctx, graceEnd)
		backoff.WaitJittered(waiting)
		cancel()
	}
}

func (k *kinds) graceEnd(kind schema.GroupVersionKind) time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, known := k.graceEnds[kind]; !known {
		if k.graceEnds == nil || len(k.graceEnds) == maxMissing {
			k.graceEnds = map[schema.GroupVersionKind]time.Time{}
		}
		k.graceEnds[kind] = time.Now().Add(missingGrace)
	}
	return k.graceEnds[kind]
}

// describe gives a failure of discovery its cause.
func (k *kinds) describe(kind schema.GroupVersionKind, err error) *health.Error {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	described := failure.Describe("list", resource, "", err)
	described.Cluster = k.cluster
	return described
}

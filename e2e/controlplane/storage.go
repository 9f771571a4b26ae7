package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// An Object is a typed built-in object, or an unstructured one of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// A storedKind says where and how the API server keeps a kind in etcd.
type storedKind struct {
	kind     schema.GroupVersionKind
	resource schema.GroupVersionResource
	builtIn  bool
}

func (c *ControlPlane) storedKindOf(ctx context.Context, obj Object) (storedKind, error) {
	kind := obj.GetObjectKind().GroupVersionKind()
	if kind.Empty() {
		kinds, _, err := scheme.Scheme.ObjectKinds(obj)
		if err != nil {
			return storedKind{}, err
		}
		kind = kinds[0]
	}
	// Callers may have added their custom types to the scheme, so ask by group.
	if !strings.Contains(kind.Group, ".") || strings.HasSuffix(kind.Group, ".k8s.io") && scheme.Scheme.Recognizes(kind) {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		return storedKind{kind: kind, resource: resource, builtIn: true}, nil
	}
	plural, err := c.pluralOf(ctx, kind)
	return storedKind{kind: kind, resource: kind.GroupVersion().WithResource(plural)}, err
}

func (k storedKind) key(obj Object) string {
	folder := k.resource.Resource
	if !k.builtIn {
		folder = path.Join(k.resource.Group, folder)
	}
	// A few resources are stored under names from Kubernetes' early days.
	switch folder {
	case "nodes":
		folder = "minions"
	case "services":
		folder = "services/specs"
	case "endpoints":
		folder = "services/endpoints"
	case "ingresses":
		folder = "ingress"
	case "replicationcontrollers":
		folder = "controllers"
	}
	return path.Join("/registry", folder, obj.GetNamespace(), obj.GetName())
}

// encode returns obj as the API server would store it, and leaves obj as it was.
func (k storedKind) encode(obj Object) ([]byte, error) {
	stored := obj.DeepCopyObject()
	if content, ok := stored.(runtime.Unstructured); ok && k.builtIn {
		typed, err := scheme.Scheme.New(k.kind)
		if err != nil {
			return nil, err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.UnstructuredContent(), typed); err != nil {
			return nil, err
		}
		stored = typed
	}
	stored.GetObjectKind().SetGroupVersionKind(k.kind)

	metadata, err := meta.Accessor(stored)
	if err != nil {
		return nil, err
	}
	metadata.SetResourceVersion("")
	if metadata.GetUID() == "" {
		metadata.SetUID(uuid.NewUUID())
	}
	if metadata.GetCreationTimestamp().Time.IsZero() {
		metadata.SetCreationTimestamp(metav1.Now())
	}
	if k.builtIn {
		return runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), stored)
	}
	return json.Marshal(stored)
}

func (c *ControlPlane) pluralOf(ctx context.Context, kind schema.GroupVersionKind) (string, error) {
	c.pluralsMu.Lock()
	defer c.pluralsMu.Unlock()
	if plural, ok := c.plurals[kind]; ok {
		return plural, nil
	}
	var served metav1.APIResourceList
	if err := c.client.Discovery().RESTClient().Get().AbsPath(apiPath(kind.GroupVersion())).Do(ctx).Into(&served); err != nil {
		return "", fmt.Errorf("discovering %s (is its CRD installed?): %w", kind, err)
	}
	for _, resource := range served.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			c.plurals[kind] = resource.Name
			return resource.Name, nil
		}
	}
	return "", fmt.Errorf("%s is not served (is its CRD installed?)", kind)
}

func apiPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

package stowtest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// CustomKind describes a kind as a CustomResourceDefinition would. Its objects
// are served as JSON only, and no schema is checked.
type CustomKind struct {
	Group, Version, Kind string
	// Plural is the resource's name in URLs. It is derived from Kind if empty.
	Plural        string
	ClusterScoped bool
	// StatusSubresource makes status writable through /status only.
	StatusSubresource bool
}

// GroupVersionKind returns the kind's name as objects carry it.
func (c CustomKind) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: c.Group, Version: c.Version, Kind: c.Kind}
}

// GroupVersionResource returns the kind's name as the dynamic client takes it.
func (c CustomKind) GroupVersionResource() schema.GroupVersionResource {
	gvr, _ := meta.UnsafeGuessKindToResource(c.GroupVersionKind())
	if c.Plural != "" {
		gvr.Resource = c.Plural
	}
	return gvr
}

// Install starts to serve a custom kind. It fails if the kind is already served.
func (s *Server) Install(c CustomKind) error {
	if c.Group == "" || c.Version == "" || c.Kind == "" {
		return fmt.Errorf("stowtest: a custom kind needs a group, a version and a kind, got %+v", c)
	}
	k := &kind{
		gvk:        c.GroupVersionKind(),
		gvr:        c.GroupVersionResource(),
		namespaced: !c.ClusterScoped,
		hasStatus:  c.StatusSubresource,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resources[k.gvk] != nil || s.routes[k.gvr] != nil {
		return fmt.Errorf("stowtest: %v is already served", k.gvk)
	}
	s.revision++ // Storing the definition would take one.
	s.addResource(k)
	return nil
}

// Uninstall deletes a custom kind's objects, ends its watches once they have
// reported that, and answers 404 from then on. It fails if the kind is not
// installed.
func (s *Server) Uninstall(c CustomKind) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.resources[c.GroupVersionKind()]
	if r == nil || !r.custom() {
		return fmt.Errorf("stowtest: %v is not an installed custom kind", c.GroupVersionKind())
	}
	for o := range everything().scan(r.objects.Clone(), "") {
		s.commit(r, o, nil)
	}
	s.revision++
	delete(s.resources, r.gvk)
	delete(s.routes, r.gvr)
	for _, w := range s.watches {
		if w.resource == r {
			w.end(afterBacklog)
		}
	}
	return nil
}

// apiObject is a decoded object: typed if built in, and otherwise unstructured.
type apiObject interface {
	runtime.Object
	metav1.Object
}

// kind is what never changes about a resource.
type kind struct {
	gvk        schema.GroupVersionKind
	gvr        schema.GroupVersionResource
	goType     reflect.Type // nil for a custom kind
	namespaced bool
	hasStatus  bool
}

func builtinKinds() []*kind {
	clusterScoped := strings.Fields(`
		CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle
		ComponentStatus DeviceClass DeviceTaintRule FlowSchema IPAddress IngressClass
		MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
		PersistentVolume PriorityClass PriorityLevelConfiguration ResourcePoolStatusRequest ResourceSlice
		RuntimeClass ServiceCIDR StorageClass StorageVersion StorageVersionMigration
		ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
		VolumeAttachment VolumeAttributesClass`)
	var kinds []*kind
	types := scheme.Scheme.AllKnownTypes()
	for gvk, t := range types {
		// Programs add their own types to this scheme; those are custom kinds.
		if !strings.HasPrefix(t.PkgPath(), "k8s.io/api/") || types[listKind(gvk)] == nil {
			continue
		}
		gvr, _ := meta.UnsafeGuessKindToResource(gvk)
		_, hasStatus := t.FieldByName("Status")
		kinds = append(kinds, &kind{
			gvk: gvk, gvr: gvr, goType: t,
			namespaced: !slices.Contains(clusterScoped, gvk.Kind),
			hasStatus:  hasStatus,
		})
	}
	return kinds
}

func listKind(gvk schema.GroupVersionKind) schema.GroupVersionKind {
	gvk.Kind += "List"
	return gvk
}

func (k *kind) custom() bool { return k.goType == nil }

func (k *kind) newObject() apiObject {
	if k.custom() {
		u := &unstructured.Unstructured{}
		u.SetGroupVersionKind(k.gvk)
		return u
	}
	return reflect.New(k.goType).Interface().(apiObject)
}

// hasGeneration reports whether the real server maintains metadata.generation.
func (k *kind) hasGeneration() bool {
	if k.custom() {
		return true
	}
	if k.gvk.Group == "" {
		return slices.Contains([]string{"Pod", "PodTemplate", "ReplicationController"}, k.gvk.Kind)
	}
	_, hasSpec := k.goType.FieldByName("Spec")
	return hasSpec && k.gvk.Group != "coordination.k8s.io" || k.gvk.Kind == "EndpointSlice"
}

// returnsDeleted reports whether a delete answers with the object, not a Status.
func (k *kind) returnsDeleted() bool {
	switch k.gvk.Group {
	case "":
		return slices.Contains([]string{
			"Namespace", "PersistentVolume", "PersistentVolumeClaim", "Pod", "PodTemplate",
			"ResourceQuota", "Service", "ServiceAccount",
		}, k.gvk.Kind)
	case "storage.k8s.io":
		return k.gvk.Kind != "CSIStorageCapacity"
	}
	return k.gvk.Group == "resource.k8s.io"
}

package stowtest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const modifiedMeanwhile = "the object has been modified; please apply your changes to the latest version and try again"

func (s *Server) serveWrite(req *request) error {
	code, o, err := s.write(req)
	if err != nil {
		return err
	}
	return req.sendObject(code, o)
}

// writable fails if the request's resource was uninstalled or restored since
// the request arrived. It needs s.mu.
func (s *Server) writable(req *request) error {
	if s.routes[req.Resource] != req.resource {
		return errNotServed()
	}
	return nil
}

func (s *Server) write(req *request) (code int, _ *object, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(req); err != nil {
		return 0, nil, err
	}
	r, p := req.resource, req.payload
	before, missing := r.find(r.objects, req.Namespace, req.Name)
	creating := req.Verb == verbCreate || missing != nil && p.isApply() && req.Subresource == ""
	var (
		obj apiObject
		err error
	)
	switch {
	case missing != nil && !creating:
		err = missing
	case req.Verb == verbPatch && !creating:
		obj, err = p.patch(r.kind, before)
	default:
		obj, err = p.object(r.kind)
	}
	if err == nil {
		err = req.address(obj)
	}
	if err != nil {
		return 0, nil, err
	}
	if secret, ok := obj.(*corev1.Secret); ok {
		foldStringData(secret)
	}
	if creating {
		o, err := s.create(req, obj)
		return http.StatusCreated, o, err
	}
	o, err := s.update(req, before, obj)
	return http.StatusOK, o, err
}

// foldStringData moves a Secret's write-only field into its data.
func foldStringData(secret *corev1.Secret) {
	for key, value := range secret.StringData {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

// address checks obj against the URL, and gives it the URL's namespace.
func (req *request) address(obj apiObject) error {
	if req.Name != "" && obj.GetName() != req.Name {
		return apierrors.NewBadRequest(fmt.Sprintf(
			"the name of the object (%s) does not match the name on the URL (%s)", obj.GetName(), req.Name))
	}
	if given := obj.GetNamespace(); req.resource.namespaced && given != "" && given != req.Namespace {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	obj.SetNamespace(req.Namespace)
	return nil
}

func (req *request) dryRun() bool { return req.Query.Has("dryRun") }

func (k *kind) invalid(name string, cause *field.Error) error {
	return apierrors.NewInvalid(k.gvk.GroupKind(), name, field.ErrorList{cause})
}

func (s *Server) create(req *request, obj apiObject) (*object, error) {
	r := req.resource
	taken := func() bool { return r.objects.Has(&object{key: objectKey(req.Namespace, obj.GetName())}) }
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		for obj.GetName() == "" || taken() {
			obj.SetName(s.generateName(obj.GetGenerateName()))
		}
	}
	switch name, path := obj.GetName(), field.NewPath("metadata", "name"); {
	case name == "":
		return nil, r.invalid(name, field.Required(path, "name or generateName is required"))
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		return nil, r.invalid(name, field.Invalid(path, name, "must be usable as a segment of a URL path"))
	case obj.GetResourceVersion() != "":
		return nil, errors.New("resourceVersion should not be set on objects to be created")
	case taken():
		return nil, apierrors.NewAlreadyExists(r.gvr.GroupResource(), name)
	}
	obj.SetUID(s.newUID())
	obj.SetCreationTimestamp(metav1.Now())
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	if r.hasGeneration() {
		obj.SetGeneration(1)
	}
	switch o := obj.(type) {
	case *corev1.Node: // A kubelet registers its node with a status.
	case *corev1.Pod:
		o.Status = corev1.PodStatus{Phase: corev1.PodPending}
	case *corev1.Namespace:
		o.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceActive}
	default:
		if r.hasStatus {
			copyStatus(obj, r.newObject())
		}
	}
	return s.save(r, nil, obj, req.dryRun())
}

func (s *Server) update(req *request, before *object, obj apiObject) (*object, error) {
	r := req.resource
	old, err := r.unmarshal(before.data)
	if err != nil {
		return nil, err
	}
	if err := req.checkUpdate(old, obj); err != nil {
		return nil, err
	}
	if req.Subresource != "" {
		// Built-in kinds take metadata through /status too; custom ones do not.
		merged := old.DeepCopyObject().(apiObject)
		copyStatus(merged, obj)
		if !r.custom() {
			merged.SetLabels(obj.GetLabels())
			merged.SetAnnotations(obj.GetAnnotations())
		}
		return s.save(r, before, merged, req.dryRun())
	}
	if r.hasStatus {
		copyStatus(obj, old)
	}
	obj.SetUID(old.GetUID())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	if len(obj.GetManagedFields()) == 0 {
		obj.SetManagedFields(old.GetManagedFields())
	}
	obj.SetGeneration(old.GetGeneration())
	if r.hasGeneration() && !equality.Semantic.DeepEqual(content(old), content(obj)) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	if obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 && deref(obj.GetDeletionGracePeriodSeconds()) == 0 {
		if !req.dryRun() {
			s.commit(r, before, nil)
		}
		return r.seal(obj, before.revision)
	}
	return s.save(r, before, obj, req.dryRun())
}

func (req *request) checkUpdate(old, obj apiObject) error {
	r, version := req.resource, obj.GetResourceVersion()
	if uid := obj.GetUID(); uid != "" && uid != old.GetUID() {
		if req.Verb == verbPatch {
			return r.invalid(req.Name, field.Invalid(field.NewPath("metadata", "uid"), uid, "field is immutable"))
		}
		return req.preconditionFailed("UID", string(uid), string(old.GetUID()))
	}
	switch {
	case version == "" && r.custom() && req.Verb == verbUpdate:
		return r.invalid(req.Name, field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"))
	case version != "" && version != old.GetResourceVersion():
		return apierrors.NewConflict(r.gvr.GroupResource(), req.Name, errors.New(modifiedMeanwhile))
	case old.GetDeletionTimestamp() != nil && slices.ContainsFunc(obj.GetFinalizers(), func(f string) bool {
		return !slices.Contains(old.GetFinalizers(), f)
	}):
		return r.invalid(req.Name, field.Forbidden(field.NewPath("metadata", "finalizers"),
			"no new finalizers can be added if the object is being deleted"))
	}
	return nil
}

func (req *request) preconditionFailed(what, wanted, actual string) error {
	return apierrors.NewConflict(req.Resource.GroupResource(), req.Name,
		fmt.Errorf("Precondition failed: %s in precondition: %s, %[1]s in object meta: %[3]s", what, wanted, actual)) //nolint:staticcheck // The real server's words.
}

func copyStatus(to, from apiObject) {
	u, ok := to.(*unstructured.Unstructured)
	if !ok {
		reflect.ValueOf(to).Elem().FieldByName("Status").Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
		return
	}
	delete(u.Object, "status")
	if status, ok := from.(*unstructured.Unstructured).Object["status"]; ok {
		u.Object["status"] = status
	}
}

// content returns obj without its metadata, for comparing.
func content(obj apiObject) any {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		fields := maps.Clone(u.Object)
		delete(fields, "metadata")
		return fields
	}
	shallow := reflect.New(reflect.TypeOf(obj).Elem()).Elem()
	shallow.Set(reflect.ValueOf(obj).Elem())
	shallow.FieldByName("TypeMeta").SetZero()
	shallow.FieldByName("ObjectMeta").SetZero()
	return shallow.Interface()
}

package stowtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	optionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func (req *request) deleteOptions() (*metav1.DeleteOptions, error) {
	p, opts := req.payload, &metav1.DeleteOptions{}
	var err error
	switch {
	case len(p.data) == 0:
		err = optionscheme.ParameterCodec.DecodeParameters(req.Query, metav1.SchemeGroupVersion, opts)
	case p.mediaType == runtime.ContentTypeProtobuf:
		_, err = p.unwrap(opts)
	default:
		err = json.Unmarshal(p.data, opts)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return opts, nil
}

func (s *Server) serveDelete(req *request) error {
	r := req.resource
	if req.Subresource != "" {
		return apierrors.NewMethodNotSupported(r.gvr.GroupResource(), req.Verb)
	}
	opts, err := req.deleteOptions()
	if err != nil {
		return err
	}
	s.mu.Lock()
	o, err := r.find(r.objects, req.Namespace, req.Name)
	gone := false
	if err = cmp.Or(s.writable(req), err); err == nil {
		o, gone, err = s.delete(req, o, opts)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if !gone || r.returnsDeleted() {
		return req.sendObject(http.StatusOK, o)
	}
	req.send(http.StatusOK, req.format.status(metav1.Status{
		Status:  metav1.StatusSuccess,
		Details: &metav1.StatusDetails{Name: req.Name, Group: r.gvr.Group, Kind: r.gvr.Resource, UID: o.uid},
	}))
	return nil
}

func (s *Server) serveDeleteCollection(req *request) error {
	if err := req.parseListOptions(true); err != nil {
		return err
	}
	f, err := s.filterFor(req)
	if err != nil {
		return err
	}
	opts, err := req.deleteOptions()
	if err != nil {
		return err
	}
	s.mu.Lock()
	listMeta := metav1.ListMeta{ResourceVersion: formatRevision(s.revision)}
	items := slices.Collect(f.scan(req.resource.objects, ""))
	err = s.writable(req)
	for i := 0; i < len(items) && err == nil; i++ {
		_, _, err = s.delete(req, items[i], opts)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return req.sendList(listMeta, items, nil)
}

// delete removes o, or marks it if finalizers or a grace period keep it. It
// returns o's last state, and needs s.mu.
func (s *Server) delete(req *request, o *object, opts *metav1.DeleteOptions) (_ *object, gone bool, _ error) {
	r, dryRun := req.resource, len(opts.DryRun) > 0
	switch wanted := deref(opts.Preconditions); {
	case wanted.UID != nil && *wanted.UID != o.uid:
		return nil, false, req.preconditionFailed("UID", string(*wanted.UID), string(o.uid))
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != formatRevision(o.revision):
		return nil, false, req.preconditionFailed("ResourceVersion", *wanted.ResourceVersion, formatRevision(o.revision))
	}
	obj, err := r.unmarshal(o.data)
	if err != nil {
		return nil, false, err
	}
	pod, isPod := obj.(*corev1.Pod)
	var grace int64
	if isPod {
		grace = gracePeriod(pod, opts)
	}
	kept := len(obj.GetFinalizers()) > 0 || grace > 0
	// The real server marks a pod even when it removes it straight after.
	if kept || isPod {
		markDeleted(obj, grace)
		if o, err = s.save(r, o, obj, dryRun); err != nil {
			return nil, false, err
		}
	}
	if kept || dryRun {
		return o, !kept, nil
	}
	s.commit(r, o, nil)
	o, err = r.restamp(o, s.revision)
	return o, true, err
}

// gracePeriod returns how many seconds a pod's node has to stop it.
func gracePeriod(pod *corev1.Pod, opts *metav1.DeleteOptions) int64 {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	grace := *cmp.Or(opts.GracePeriodSeconds, pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds,
		new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if running := pod.DeletionGracePeriodSeconds; running != nil {
		grace = min(grace, *running)
	}
	return max(grace, 0)
}

func markDeleted(obj apiObject, grace int64) {
	requested := time.Now()
	if at := obj.GetDeletionTimestamp(); at != nil {
		requested = at.Add(-time.Duration(deref(obj.GetDeletionGracePeriodSeconds())) * time.Second)
	} else if obj.GetGeneration() > 0 {
		obj.SetGeneration(obj.GetGeneration() + 1)
	}
	obj.SetDeletionTimestamp(&metav1.Time{Time: requested.Add(time.Duration(grace) * time.Second)})
	obj.SetDeletionGracePeriodSeconds(&grace)
	if namespace, ok := obj.(*corev1.Namespace); ok {
		namespace.Status.Phase = corev1.NamespaceTerminating
	}
}

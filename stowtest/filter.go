package stowtest

import (
	"iter"
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/types"
)

// pairs alternates keys and values, in a fraction of a map's memory.
type pairs []string

func pairsOf(m map[string]string) pairs {
	p := make(pairs, 0, 2*len(m))
	for key, value := range m {
		p = append(p, key, value)
	}
	return p
}

func (p pairs) Lookup(key string) (string, bool) {
	for i := 0; i < len(p); i += 2 {
		if p[i] == key {
			return p[i+1], true
		}
	}
	return "", false
}

func (p pairs) Has(key string) bool {
	_, ok := p.Lookup(key)
	return ok
}

func (p pairs) Get(key string) string {
	value, _ := p.Lookup(key)
	return value
}

func selectableFields(obj apiObject) pairs {
	with := func(more ...string) pairs {
		return append(pairs{"metadata.name", obj.GetName(), "metadata.namespace", obj.GetNamespace()}, more...)
	}
	switch o := obj.(type) {
	case *corev1.Pod:
		return with(
			"spec.nodeName", o.Spec.NodeName,
			"spec.restartPolicy", string(o.Spec.RestartPolicy),
			"spec.schedulerName", o.Spec.SchedulerName,
			"spec.serviceAccountName", o.Spec.ServiceAccountName,
			"spec.hostNetwork", strconv.FormatBool(o.Spec.HostNetwork),
			"status.phase", string(o.Status.Phase),
			"status.podIP", o.Status.PodIP,
			"status.nominatedNodeName", o.Status.NominatedNodeName)
	case *corev1.Event:
		about := o.InvolvedObject
		return with(
			"involvedObject.kind", about.Kind,
			"involvedObject.namespace", about.Namespace,
			"involvedObject.name", about.Name,
			"involvedObject.uid", string(about.UID),
			"involvedObject.apiVersion", about.APIVersion,
			"involvedObject.resourceVersion", about.ResourceVersion,
			"involvedObject.fieldPath", about.FieldPath,
			"reason", o.Reason,
			"reportingComponent", o.ReportingController,
			"source", o.Source.Component,
			"type", o.Type)
	case *corev1.Namespace:
		return with("status.phase", string(o.Status.Phase))
	case *corev1.Node:
		return with("spec.unschedulable", strconv.FormatBool(o.Spec.Unschedulable))
	case *corev1.Secret:
		return with("type", string(o.Type))
	case *corev1.Service:
		return with("spec.clusterIP", o.Spec.ClusterIP, "spec.type", string(o.Spec.Type))
	case *corev1.ReplicationController:
		return with("status.replicas", strconv.Itoa(int(o.Status.Replicas)))
	case *appsv1.ReplicaSet:
		return with("status.replicas", strconv.Itoa(int(o.Status.Replicas)))
	case *batchv1.Job:
		return with("status.successful", strconv.Itoa(int(o.Status.Succeeded)))
	case *certificatesv1.CertificateSigningRequest:
		return with("spec.signerName", o.Spec.SignerName)
	case *resourcev1.ResourceSlice:
		return with("spec.nodeName", deref(o.Spec.NodeName), "spec.driver", o.Spec.Driver)
	}
	return with()
}

// deref returns the zero value for nil.
func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// filter is the part of a resource that a request asks for.
type filter struct {
	namespace string
	labels    labels.Selector
	fields    fields.Selector
	shard     sharding.Selector
}

func everything() filter {
	return filter{labels: labels.Everything(), fields: fields.Everything(), shard: sharding.Everything()}
}

func (s *Server) filterFor(req *request) (filter, error) {
	f := everything()
	f.namespace = req.Namespace
	if req.options.LabelSelector != nil {
		f.labels = req.options.LabelSelector
	}
	if req.options.FieldSelector != nil {
		f.fields = req.options.FieldSelector
	}
	known := selectableFields(req.resource.newObject())
	for _, r := range f.fields.Requirements() {
		if !known.Has(r.Field) {
			return f, apierrors.NewBadRequest("field label not supported: " + r.Field)
		}
	}
	var err error
	if text := req.Query.Get("shardSelector"); text != "" && s.options.sharding {
		f.shard, err = parseShards(text)
	}
	return f, err
}

var shardRange = regexp.MustCompile(
	`^\s*shardRange\(\s*(object\.metadata\.(?:uid|namespace))\s*,\s*'(0x[0-9a-f]{16})'\s*,\s*'(0x[0-9a-f]{16}|0x10{16})'\s*\)\s*$`)

func parseShards(text string) (sharding.Selector, error) {
	var ranges []sharding.ShardRangeRequirement
	for term := range strings.SplitSeq(text, "||") {
		m := shardRange.FindStringSubmatch(term)
		if m == nil || !sharding.HexLess(m[2], m[3]) || len(ranges) > 0 && ranges[0].Key != m[1] {
			return nil, apierrors.NewBadRequest("invalid shard selector: " + strconv.Quote(term))
		}
		ranges = append(ranges, sharding.ShardRangeRequirement{Key: m[1], Start: m[2], End: m[3]})
	}
	return sharding.NewSelector(ranges...), nil
}

// selective reports whether f leaves out anything in its namespace.
func (f filter) selective() bool {
	return !f.labels.Empty() || !f.fields.Empty() || !f.shard.Empty()
}

func (f filter) matches(o *object) bool {
	if o == nil {
		return false
	}
	namespace, _, _ := strings.Cut(o.key, "/")
	return (f.namespace == "" || f.namespace == namespace) &&
		f.labels.Matches(&o.labels) && f.fields.Matches(&o.fields) && f.inShard(namespace, o.uid)
}

func (f filter) inShard(namespace string, uid types.UID) bool {
	if f.shard.Empty() {
		return true
	}
	ok, err := f.shard.Matches(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: uid}})
	return ok && err == nil
}

// scan yields the matching objects in key order, from the key start on.
func (f filter) scan(objects *tree, start string) iter.Seq[*object] {
	prefix := ""
	if f.namespace != "" {
		prefix = objectKey(f.namespace, "")
	}
	return func(yield func(*object) bool) {
		objects.AscendGreaterOrEqual(&object{key: max(start, prefix)}, func(o *object) bool {
			return strings.HasPrefix(o.key, prefix) && (!f.matches(o) || yield(o))
		})
	}
}

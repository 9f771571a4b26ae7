package workload

import (
	"iter"
	"math/bits"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	appLabel          = "app.kubernetes.io/name"
	tokenVolumePrefix = "kube-api-access-"
	podsPerNode       = 25
	largestGroup      = 200
	largeGroupEvery   = 135
)

// Pods yields count running pods, as an API server would serve them: about
// 8 kB each in protobuf, with managedFields and status.
//
// They come in groups, each owned by a ReplicaSet. Most groups have 1 to 30
// pods and a few have 200. A group is one of a few dozen applications, in a
// version of its own. The pods are spread over count/75 namespaces, at least
// three, and over Nodes(seed, count/25+1).
func Pods(seed uint64, count int) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		r := newRandom(seed, "pods", 0)
		templates := make([]corev1.PodTemplateSpec, max(1, 3*bits.Len(uint(max(0, count)))-6))
		for i := range templates {
			templates[i] = newTemplate(seed, i)
		}
		// Groups of each size take the templates in turn. Left to chance, the
		// few large groups would swing the average size from seed to seed.
		groupsOfSize := map[int]int{}

		for group, left := 0, count; left > 0; group++ {
			size := pick(r, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 6, 8, 10, 30)
			if group%largeGroupEvery == largeGroupEvery/2 {
				size = largestGroup
			}
			template := &templates[(size+groupsOfSize[size])%len(templates)]
			groupsOfSize[size]++

			prototype := r.prototype(template, r.namespace(seed, count))
			firstName := r.suffix(suffixLength)
			for i := range min(size, left) {
				pod := prototype.DeepCopy()
				pod.Name = pod.GenerateName + advanceSuffix(firstName, i)
				r.launch(pod, hostOf(seed, r.IntN(count/podsPerNode+1)), r.moment())
				if r.percent(10) {
					r.restart(pod, r.between(1, 9))
				}
				if !yield(pod) {
					return
				}
			}
			left -= size
		}
	}
}

// prototype returns what the pods of one ReplicaSet have in common.
func (r random) prototype(template *corev1.PodTemplateSpec, namespace string) *corev1.Pod {
	own := template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: own.ObjectMeta, Spec: own.Spec}
	hash := r.suffix(10)
	owner := pod.Labels[appLabel] + "-" + hash

	pod.Namespace, pod.GenerateName, pod.Generation = namespace, owner+"-", 1
	pod.Labels["pod-template-hash"] = hash
	pod.Labels["app.kubernetes.io/instance"] = namespace + "-" + r.suffix(4)
	pod.Annotations["settings.example/digest"] = r.hex(64)
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: r.uid(), Controller: new(true), BlockOwnerDeletion: new(true),
	}}
	tag := ":" + r.version() + "-" + r.hex(7)
	for c := range containersOf(pod) {
		c.Image += tag
	}
	// The controller owns what it sent, and nothing that admission adds.
	pod.ManagedFields = []metav1.ManagedFieldsEntry{managedBy("kube-controller-manager", "v1", time.Time{}, pod)}
	admit(pod)
	return pod
}

// admit adds what the API server's admission plugins do.
func admit(pod *corev1.Pod) {
	pod.Spec.Priority = new(int32(0))
	pod.Spec.PreemptionPolicy = new(corev1.PreemptLowerPriority)
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		})
	}
	token := &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: tokenVolumePrefix, VolumeSource: corev1.VolumeSource{Projected: token}})
	for c := range containersOf(pod) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{
			Name: tokenVolumePrefix, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true,
		})
	}
}

// launch gives a pod all that sets it apart from its siblings, but for its name.
func (r random) launch(pod *corev1.Pod, on host, at time.Time) {
	pod.UID, pod.CreationTimestamp, pod.Spec.NodeName = r.uid(), metav1.NewTime(at), on.name
	for i := range pod.ManagedFields {
		pod.ManagedFields[i].Time = new(metav1.NewTime(at))
	}

	tokenVolume := tokenVolumePrefix + r.suffix(suffixLength)
	rename := func(name *string) {
		if strings.HasPrefix(*name, tokenVolumePrefix) {
			*name = tokenVolume
		}
	}
	for i := range pod.Spec.Volumes {
		rename(&pod.Spec.Volumes[i].Name)
	}
	for c := range containersOf(pod) {
		for i := range c.VolumeMounts {
			rename(&c.VolumeMounts[i].Name)
		}
	}
	r.run(pod, on, at)
}

func containersOf(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

const suffixLength = 5

// advanceSuffix steps along a cycle that visits all 14 million name suffixes in
// a scrambled order. Unlike random ones, these cannot collide within a group.
func advanceSuffix(suffix string, steps int) string {
	const (
		base   = uint64(len(nameAlphabet))
		stride = 8_868_113 // Shares no factor with base.
	)
	var n uint64
	for i := range len(suffix) {
		n = n*base + uint64(max(0, strings.IndexByte(nameAlphabet, suffix[i])))
	}
	n += uint64(steps) * stride
	var next [suffixLength]byte
	for i := range next {
		next[suffixLength-1-i] = nameAlphabet[n%base]
		n /= base
	}
	return string(next[:])
}

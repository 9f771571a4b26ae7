// Package podenv resolves the environment of a pod's containers by the kubelet's rules.
package podenv

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// A Kind is a kind of object that variables come from.
type Kind string

// The kinds.
const (
	ConfigMap Kind = "ConfigMap"
	Secret    Kind = "Secret"
)

// A Reference names a ConfigMap or a Secret.
type Reference struct {
	Kind            Kind
	Namespace, Name string
}

func (r Reference) String() string { return fmt.Sprintf("%s %q", r.Kind, r.Namespace+"/"+r.Name) }

// References returns each object that [Resolve] may read, some more than once.
func References(pod *corev1.Pod) (refs []Reference) {
	for _, c := range containers(pod) {
		for _, from := range c.EnvFrom {
			if u, ok := wholeUse(pod, from); ok {
				refs = append(refs, u.Reference)
			}
		}
		for _, variable := range c.Env {
			if u, ok := keyUse(pod, variable.ValueFrom); ok {
				refs = append(refs, u.Reference)
			}
		}
	}
	return refs
}

// A use is a mention of an object, or of one of its keys.
type use struct {
	Reference
	key      string
	optional *bool
}

func (u use) isOptional() bool { return u.optional != nil && *u.optional }

func wholeUse(pod *corev1.Pod, from corev1.EnvFromSource) (use, bool) {
	if ref := from.ConfigMapRef; ref != nil {
		return use{Reference{ConfigMap, pod.Namespace, ref.Name}, "", ref.Optional}, true
	}
	if ref := from.SecretRef; ref != nil {
		return use{Reference{Secret, pod.Namespace, ref.Name}, "", ref.Optional}, true
	}
	return use{}, false
}

func keyUse(pod *corev1.Pod, from *corev1.EnvVarSource) (use, bool) {
	if from == nil {
		return use{}, false
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		return use{Reference{ConfigMap, pod.Namespace, ref.Name}, ref.Key, ref.Optional}, true
	}
	if ref := from.SecretKeyRef; ref != nil {
		return use{Reference{Secret, pod.Namespace, ref.Name}, ref.Key, ref.Optional}, true
	}
	return use{}, false
}

func containers(pod *corev1.Pod) (all []*corev1.Container) {
	for i := range pod.Spec.InitContainers {
		all = append(all, &pod.Spec.InitContainers[i])
	}
	for i := range pod.Spec.Containers {
		all = append(all, &pod.Spec.Containers[i])
	}
	for i := range pod.Spec.EphemeralContainers {
		all = append(all, (*corev1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	return all
}

package workload

import (
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// generate yields count objects, each made from a random stream of its own.
func generate[T any](seed uint64, kind string, count int, build func(r random, index int) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for index := range count {
			if !yield(build(newRandom(seed, kind, index), index)) {
				return
			}
		}
	}
}

// Secrets yields count Secrets that each hold size random bytes, which nothing
// can compress.
func Secrets(seed uint64, count, size int) iter.Seq[*corev1.Secret] {
	return generate(seed, "secret", count, func(r random, index int) *corev1.Secret {
		secret := &corev1.Secret{
			ObjectMeta: r.metadata(seed, index, count),
			Type:       corev1.SecretTypeOpaque,
			Data:       map[string][]byte{"key": nil},
		}
		secret.ManagedFields = []metav1.ManagedFieldsEntry{managedBy("key-issuer", "v1", secret.CreationTimestamp.Time, secret)}
		secret.Data["key"] = r.bytes(max(0, size))
		return secret
	})
}

// ConfigMaps yields count ConfigMaps, each with a few settings and a small
// configuration file that no other has.
func ConfigMaps(seed uint64, count int) iter.Seq[*corev1.ConfigMap] {
	return generate(seed, "configmap", count, func(r random, index int) *corev1.ConfigMap {
		var file strings.Builder
		for range r.between(3, 50) {
			file.WriteString(r.words(2, "_") + " = " + r.setting() + "\n")
		}
		configMap := &corev1.ConfigMap{
			ObjectMeta: r.metadata(seed, index, count),
			Data:       map[string]string{r.word() + ".conf": file.String()},
		}
		for range r.IntN(8) {
			configMap.Data[r.words(2, ".")] = r.setting()
		}
		configMap.ManagedFields = []metav1.ManagedFieldsEntry{managedBy("deployer", "v1", configMap.CreationTimestamp.Time, configMap)}
		return configMap
	})
}

// EndpointSlices yields count slices of 1 to 100 endpoints, most with few. The
// pods that they name are not those of Pods. A real API server serves these but
// refuses to write them, since it allows no endpoint on loopback.
func EndpointSlices(seed uint64, count int) iter.Seq[*discoveryv1.EndpointSlice] {
	return generate(seed, "endpointslice", count, func(r random, index int) *discoveryv1.EndpointSlice {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  r.metadata(seed, index, count),
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(r.between(3000, 9999)))}},
		}
		service := slice.Name
		slice.GenerateName, slice.Generation = service+"-", 1
		slice.Name = slice.GenerateName + r.suffix(suffixLength)
		slice.Labels[discoveryv1.LabelServiceName] = service
		slice.Labels[discoveryv1.LabelManagedBy] = "endpointslice-controller.k8s.io"
		slice.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: "v1", Kind: "Service", Name: service, UID: r.uid(), Controller: new(true), BlockOwnerDeletion: new(true),
		}}

		podPrefix := service + "-" + r.suffix(10) + "-"
		for range pick(r, 1, 1, 1, 2, 2, 2, 3, 3, 5, 8, 12, r.between(20, 100)) {
			on, ready := hostOf(seed, r.IntN(count/4+1)), r.percent(97)
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses:  []string{r.podIP()},
				Conditions: discoveryv1.EndpointConditions{Ready: new(ready), Serving: new(ready), Terminating: new(false)},
				TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: slice.Namespace, Name: podPrefix + r.suffix(suffixLength), UID: r.uid()},
				NodeName:   new(on.name),
				Zone:       new(on.zone),
			})
		}
		slice.ManagedFields = []metav1.ManagedFieldsEntry{managedBy("kube-controller-manager", "discovery.k8s.io/v1", slice.CreationTimestamp.Time, slice)}
		return slice
	})
}

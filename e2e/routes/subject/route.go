package subject

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RouteOf computes a route with no library. It sorts the selected pods, and takes nil for
// an absent Secret.
func RouteOf(s *corev1.Service, selected []*corev1.Pod, secret *corev1.Secret) *Route {
	route := &Route{Host: s.Annotations[HostAnnotation]}
	slices.SortFunc(selected, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range selected {
		if address := ReadyAddress(pod); address != "" {
			route.Addresses = append(route.Addresses, address)
		}
	}
	if secret != nil {
		sum := sha256.Sum256(secret.Data[corev1.TLSCertKey])
		route.Certificate = hex.EncodeToString(sum[:])
	}
	return route
}

// ReadyAddress is empty for a pod that must get no traffic.
func ReadyAddress(pod *corev1.Pod) string {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	if pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, isReady) {
		return ""
	}
	return pod.Status.PodIP
}

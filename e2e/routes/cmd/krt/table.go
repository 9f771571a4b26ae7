package main

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"istio.io/istio/pkg/kube/krt"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/e2e/routes/subject"
)

type route struct {
	krt.Named
	subject.Route
}

type address struct {
	krt.Named
	Labels map[string]string
	IP     string
}

func (a address) GetLabels() map[string]string { return a.Labels }

func newTable(services krt.Collection[*corev1.Service], pods krt.Collection[*corev1.Pod], secrets krt.Collection[*corev1.Secret], recomputations *atomic.Uint64) krt.Collection[route] {
	addresses := krt.NewCollection(pods, readyAddress)
	byNamespace := krt.NewNamespaceIndex(addresses)
	return krt.NewCollection(services, func(ctx krt.HandlerContext, s *corev1.Service) *route {
		recomputations.Add(1)
		r := &route{krt.NewNamed(s), subject.Route{Host: s.Annotations[subject.HostAnnotation]}}
		if r.Host == "" || len(s.Spec.Selector) == 0 {
			return nil
		}
		selected := krt.Fetch(ctx, addresses, krt.FilterIndex(byNamespace, s.Namespace), krt.FilterLabel(s.Spec.Selector))
		slices.SortFunc(selected, func(a, b address) int { return strings.Compare(a.Name, b.Name) })
		for _, a := range selected {
			r.Addresses = append(r.Addresses, a.IP)
		}
		if secret := krt.FetchOne(ctx, secrets, krt.FilterKey(s.Namespace+"/"+s.Annotations[subject.SecretAnnotation])); secret != nil {
			sum := sha256.Sum256((*secret).Data[corev1.TLSCertKey])
			r.Certificate = hex.EncodeToString(sum[:])
		}
		return r
	})
}

func readyAddress(_ krt.HandlerContext, pod *corev1.Pod) *address {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	if pod.DeletionTimestamp != nil || pod.Status.PodIP == "" || !slices.ContainsFunc(pod.Status.Conditions, isReady) {
		return nil
	}
	return &address{krt.NewNamed(pod), pod.Labels, pod.Status.PodIP}
}

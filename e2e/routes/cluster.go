package main

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/routes/subject"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

const (
	// There are 3 Services for each 20 pods, and one in tlsEvery has a Secret of secretSize.
	servicesPer20Pods = 3
	tlsEvery          = 3
	secretSize        = 4 << 10
)

// A cluster is a server, and what its route table should be.
type cluster struct {
	server     *stowtest.Server
	namespaces map[string]*namespace
	ready      []*corev1.Pod // Those that are in a route.
	want       map[string]*subject.Route
	services   int
}

type namespace struct {
	pods     []*corev1.Pod
	services []*corev1.Service
	secrets  map[string]*corev1.Secret
}

// newCluster loads copies of the pods, each in namespaces of its own.
func newCluster(pods []*corev1.Pod, copies int) (*cluster, error) {
	c := &cluster{server: stowtest.NewServer(), namespaces: map[string]*namespace{}, want: map[string]*subject.Route{}}
	for i := range copies {
		if err := c.load(pods, fmt.Sprint("-", i)); err != nil {
			c.server.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *cluster) load(pods []*corev1.Pod, suffix string) error {
	var errs []error
	var loaded, firsts []*corev1.Pod // The latter has one for each owner.
	owners := map[types.UID]bool{}
	for _, original := range pods {
		pod := new(*original)
		pod.Namespace, pod.UID, pod.ResourceVersion = pod.Namespace+suffix, pod.UID+types.UID(suffix), ""
		if c.namespaces[pod.Namespace] == nil {
			c.namespaces[pod.Namespace] = &namespace{secrets: map[string]*corev1.Secret{}}
		}
		c.namespaces[pod.Namespace].pods = append(c.namespaces[pod.Namespace].pods, pod)
		if owner := metav1.GetControllerOf(pod); owner != nil && !owners[owner.UID] {
			owners[owner.UID], firsts = true, append(firsts, pod)
		}
		loaded, errs = append(loaded, pod), append(errs, c.server.Put(pod))
	}
	if len(firsts) == 0 {
		return errors.New("no pod has a controller")
	}
	count := len(pods) * servicesPer20Pods / 20
	secrets := slices.Collect(workload.TLSSecrets(1, count/tlsEvery+1, secretSize))
	for i := range count {
		s := workload.ServiceOf(workload.DeploymentOf(firsts[i%len(firsts)]))
		s.Name, s.UID = fmt.Sprint(s.Name, "-", i), ""
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, subject.HostAnnotation, s.Name+".example.com")
		ns := c.namespaces[s.Namespace]
		if i%tlsEvery == 0 {
			secret := secrets[i/tlsEvery]
			secret.Namespace, secret.Name, secret.UID = s.Namespace, s.Name, ""
			s.Annotations[subject.SecretAnnotation], ns.secrets[secret.Name] = secret.Name, secret
			errs = append(errs, c.server.Put(secret))
		}
		ns.services, errs = append(ns.services, s), append(errs, c.server.Put(s))
		c.compute(s)
	}
	c.services += count
	for _, pod := range loaded {
		if subject.ReadyAddress(pod) != "" && len(c.selecting(pod)) > 0 {
			c.ready = append(c.ready, pod)
		}
	}
	return errors.Join(errs...)
}

func selects(s *corev1.Service, pod *corev1.Pod) bool {
	return labels.SelectorFromValidatedSet(s.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func (c *cluster) selecting(pod *corev1.Pod) []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(c.namespaces[pod.Namespace].services), func(s *corev1.Service) bool { return !selects(s, pod) })
}

// compute sets the route that a Service should have, and returns its key.
func (c *cluster) compute(s *corev1.Service) string {
	ns, key := c.namespaces[s.Namespace], s.Namespace+"/"+s.Name
	selected := slices.DeleteFunc(slices.Clone(ns.pods), func(pod *corev1.Pod) bool { return !selects(s, pod) })
	c.want[key] = subject.RouteOf(s, selected, ns.secrets[s.Annotations[subject.SecretAnnotation]])
	return key
}

// setReady returns the keys of the routes that change.
func (c *cluster) setReady(pod *corev1.Pod, status corev1.ConditionStatus) (changed []string, _ error) {
	pod.Status.Conditions = slices.Clone(pod.Status.Conditions)
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == corev1.PodReady {
			condition.Status = status
		}
	}
	for _, s := range c.selecting(pod) {
		changed = append(changed, c.compute(s))
	}
	return changed, c.server.Put(pod)
}

func (c *cluster) annotate(pod *corev1.Pod, value string) error {
	pod.Annotations = labels.Merge(pod.Annotations, labels.Set{"example.com/unread": value})
	return c.server.Put(pod)
}

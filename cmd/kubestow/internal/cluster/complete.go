package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// completionTimeout keeps a press of the tab key from hanging a shell.
const completionTimeout = 5 * time.Second

// Contexts returns the names of the kubeconfig's contexts.
func (f *Flags) Contexts() ([]string, error) {
	config, err := f.config.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), err
}

// Namespaces returns the names of the cluster's namespaces.
func (f *Flags) Namespaces(ctx context.Context) (names []string, err error) {
	c, err := f.hurriedCluster()
	if err != nil {
		return nil, err
	}
	client, err := corev1.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	list, err := client.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

// ResourceNames returns the names of the cluster's resources that can be watched.
func (f *Flags) ResourceNames() (names []string, err error) {
	c, err := f.hurriedCluster()
	if err != nil {
		return nil, err
	}
	resources, _, err := c.Watchable()
	for _, resource := range resources {
		names = append(names, resource.Name())
	}
	return names, err
}

func (f *Flags) hurriedCluster() (*Cluster, error) {
	*f.config.Timeout = completionTimeout.String()
	return f.Cluster()
}

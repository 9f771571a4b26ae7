package main

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// A SharedConfig asks for a ConfigMap of its name in each namespace that has its
// NamespaceLabels.
type SharedConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
	Data            map[string]string `json:"data,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (c *SharedConfig) DeepCopyObject() runtime.Object {
	return &SharedConfig{c.TypeMeta, *c.DeepCopy(), maps.Clone(c.NamespaceLabels), maps.Clone(c.Data)}
}

func groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "example.com", Version: "v1"}
}

// sharedConfigClient stands in for a generated clientset, which would serve as well.
func sharedConfigClient(config *rest.Config) (*rest.RESTClient, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", new(groupVersion())
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	return rest.RESTClientFor(config)
}

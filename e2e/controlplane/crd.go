package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NewCRD returns the definition of a namespaced kind that accepts any content
// and has a status subresource. The caller may change it before InstallCRD.
func NewCRD(kind schema.GroupVersionKind, plural string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural, Singular: strings.ToLower(kind.Kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name:    kind.Version,
				Served:  true,
				Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// InstallCRD creates a definition, and waits until each of its served versions
// is in discovery and can be listed.
func (c *ControlPlane) InstallCRD(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	client, err := apiextensionsclient.NewForConfig(c.Config())
	if err != nil {
		return err
	}
	if _, err := client.CustomResourceDefinitions().Create(ctx, crd, metav1.CreateOptions{}); err != nil {
		return err
	}
	for _, resource := range servedResources(crd) {
		if err := c.awaitServed(ctx, resource, true); err != nil {
			return err
		}
		c.pluralsMu.Lock()
		c.plurals[resource.GroupVersion().WithKind(crd.Spec.Names.Kind)] = resource.Resource
		c.pluralsMu.Unlock()
	}
	return nil
}

// RemoveCRD deletes a definition with all its objects, and waits until it is
// gone and no longer served.
func (c *ControlPlane) RemoveCRD(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	client, err := apiextensionsclient.NewForConfig(c.Config())
	if err != nil {
		return err
	}
	if err := client.CustomResourceDefinitions().Delete(ctx, crd.Name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	for _, resource := range servedResources(crd) {
		if err := c.awaitServed(ctx, resource, false); err != nil {
			return err
		}
		c.pluralsMu.Lock()
		delete(c.plurals, resource.GroupVersion().WithKind(crd.Spec.Names.Kind))
		c.pluralsMu.Unlock()
	}
	return eventually(ctx, crd.Name+" to go", func(ctx context.Context) error {
		_, err := client.CustomResourceDefinitions().Get(ctx, crd.Name, metav1.GetOptions{})
		return wantNotFound(err)
	})
}

func servedResources(crd *apiextensionsv1.CustomResourceDefinition) []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, version := range crd.Spec.Versions {
		if version.Served {
			resources = append(resources, schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural})
		}
	}
	return resources
}

// awaitServed checks both requests and discovery, since they catch up apart.
func (c *ControlPlane) awaitServed(ctx context.Context, resource schema.GroupVersionResource, served bool) error {
	discovery := c.client.Discovery()
	return eventually(ctx, resource.GroupResource().String(), func(ctx context.Context) error {
		// A list from version 0 with no limit succeeds only once the watch cache is ready.
		err := discovery.RESTClient().Get().
			AbsPath(apiPath(resource.GroupVersion()), resource.Resource).
			Param("resourceVersion", "0").
			Do(ctx).Error()
		if !served {
			err = wantNotFound(err)
		}
		if err != nil {
			return err
		}
		// An error here is about other groups, or leaves the lists empty.
		_, lists, err := discovery.ServerGroupsAndResources()
		if len(lists) == 0 {
			return errors.Join(errors.New("discovery is empty"), err)
		}
		listed := slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == resource.GroupVersion().String() &&
				slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
		})
		if listed != served {
			return fmt.Errorf("listed in discovery is still %t", listed)
		}
		return nil
	})
}

func wantNotFound(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil:
		return errors.New("it is still there")
	default:
		return err
	}
}

package cluster

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"
)

// A Resource is one that the server offers.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Name returns the name in full, such as "deployments.apps".
func (r Resource) Name() string { return r.GroupResource().String() }

// Resolve finds resources by kubectl's names: "po", "deploy.apps", "Pod",
// "deployments.v1.apps", a category such as "all", or several with commas.
func (c *Cluster) Resolve(args ...string) ([]Resource, error) {
	client, err := c.flags.ToDiscoveryClient()
	if err != nil {
		return nil, err
	}
	// The mapper would take a server that it cannot reach for one without the resource.
	if _, err := client.ServerGroups(); err != nil {
		return nil, c.discoveryFailure(err)
	}
	var resources []Resource
	for name := range strings.SplitSeq(strings.Join(args, ","), ",") {
		found, err := c.resolve(name, restmapper.NewDiscoveryCategoryExpander(client))
		if err != nil {
			return nil, err
		}
		for _, resource := range found {
			if !slices.Contains(resources, resource) {
				resources = append(resources, resource)
			}
		}
	}
	return resources, nil
}

func (c *Cluster) resolve(name string, categories restmapper.CategoryExpander) ([]Resource, error) {
	if name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is not the name of a resource, such as pods (for one object, add --field-selector metadata.name=NAME)", name)
	}
	names := []string{name}
	if members, ok := categories.Expand(name); ok {
		names = nil
		for _, member := range members {
			names = append(names, member.String())
		}
	}
	resources := make([]Resource, len(names))
	for i, name := range names {
		mapping, err := c.mappingOf(name)
		if meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("the server has no resource %q (see kubectl api-resources)", name)
		} else if err != nil {
			return nil, c.discoveryFailure(err)
		}
		resources[i] = Resource{mapping.Resource, mapping.GroupVersionKind.Kind, mapping.Scope.Name() == meta.RESTScopeNameNamespace}
	}
	return resources, nil
}

func (c *Cluster) mappingOf(name string) (*meta.RESTMapping, error) {
	mapper, err := c.flags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	withVersion, withoutVersion := schema.ParseResourceArg(strings.ToLower(name))
	kind, err := mapper.KindFor(withoutVersion.WithVersion(""))
	if err != nil && withVersion != nil {
		kind, err = mapper.KindFor(*withVersion)
	}
	if err != nil {
		return nil, err
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// Watchable returns each resource that an informer can hold, by name and in its
// preferred version. It also returns the API groups that did not answer.
func (c *Cluster) Watchable() (resources []Resource, failed map[schema.GroupVersion]error, err error) {
	client, err := c.flags.ToDiscoveryClient()
	if err != nil {
		return nil, nil, err
	}
	client.Invalidate() // What is on disk may be hours old.
	lists, err := client.ServerPreferredResources()
	failed, isPartial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !isPartial {
		return nil, nil, c.discoveryFailure(err)
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, nil, c.discoveryFailure(err)
		}
		for _, r := range list.APIResources {
			resources = append(resources, Resource{version.WithResource(r.Name), r.Kind, r.Namespaced})
		}
	}
	slices.SortFunc(resources, func(a, b Resource) int { return strings.Compare(a.Name(), b.Name()) })
	return resources, failed, nil
}

// Package cluster turns kubectl's flags and resource names into what to request.
package cluster

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Flags are kubectl's flags for choosing a cluster and objects in it.
type Flags struct {
	config         *genericclioptions.ConfigFlags
	allNamespaces  bool
	labels, fields string
}

// NewFlags adds the flags to a set.
func NewFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{config: genericclioptions.NewConfigFlags(true)}
	f.config.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.WarningHandler = rest.NoWarnings{}
		return config
	}
	f.config.AddFlags(set)
	set.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "take objects from every namespace")
	set.StringVarP(&f.labels, "selector", "l", "", "take only objects whose labels match, such as app=web")
	set.StringVar(&f.fields, "field-selector", "", "take only objects whose fields match, such as spec.nodeName=node-7")
	return f
}

// A Selection says which objects of a resource are meant.
type Selection struct {
	Namespace string // Empty for all.
	Labels    labels.Selector
	Fields    fields.Selector
}

// Selection returns what the flags alone select, without a kubeconfig's namespace.
func (f *Flags) Selection() (selection Selection, err error) {
	if !f.allNamespaces {
		selection.Namespace = *f.config.Namespace
	}
	if selection.Labels, err = labels.Parse(f.labels); err != nil {
		return selection, fmt.Errorf("invalid --selector: %w", err)
	}
	if selection.Fields, err = fields.ParseSelector(f.fields); err != nil {
		return selection, fmt.Errorf("invalid --field-selector: %w", err)
	}
	return selection, nil
}

// A Cluster is an API server, and a selection of its objects.
type Cluster struct {
	Selection
	Config *rest.Config
	flags  *genericclioptions.ConfigFlags
}

// Cluster reads the kubeconfig. It makes no request.
func (f *Flags) Cluster() (*Cluster, error) {
	selection, err := f.Selection()
	if err != nil {
		return nil, err
	}
	config, err := f.config.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	loader := f.config.ToRawKubeConfigLoader()
	// kubectl falls back to a port that no API server has had for years.
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && *f.config.APIServer == "" && config.Host == clientcmd.ClusterDefaults.Server {
		return nil, errors.New(`no cluster is configured: pass --kubeconfig or set KUBECONFIG, or try "kubestow demo", which needs none`)
	}
	if !f.allNamespaces {
		if selection.Namespace, _, err = loader.Namespace(); err != nil {
			return nil, err
		}
		if problems := rest.IsValidPathSegmentName(selection.Namespace); len(problems) > 0 {
			return nil, fmt.Errorf("invalid namespace %q: it %s", selection.Namespace, problems[0])
		}
	}
	return &Cluster{Selection: selection, Config: config, flags: f.config}, nil
}

// NamespaceOf returns the namespace in which to request a resource.
func (c *Cluster) NamespaceOf(resource Resource) string {
	if resource.Namespaced {
		return c.Namespace
	}
	return ""
}

func (c *Cluster) discoveryFailure(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the API server at %s: %w", c.Config.Host, request.Err)
	}
	return fmt.Errorf("cannot ask the API server at %s for its resources: %w", c.Config.Host, err)
}

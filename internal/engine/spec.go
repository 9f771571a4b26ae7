package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/wire"
)

// Spec says what a table holds.
type Spec struct {
	Name string
	// Example is an object of the Go type. It may be nil for a table that is never
	// given bytes.
	Example runtime.Object
	// Stamp is the kind that decoded objects carry. Typed objects usually have none.
	Stamp schema.GroupVersionKind
	// Kind and Resource are set as far as they are known. See Origin.Discover.
	Kind     schema.GroupVersionKind
	Resource schema.GroupVersionResource
	// Resumable gives the table a Journal.
	Resumable bool
}

func (s *Spec) newCodec() *decode.Codec {
	if s.Example == nil {
		return decode.NewCodec(&metav1.PartialObjectMetadata{}, s.Stamp)
	}
	return decode.NewCodec(s.Example, s.Stamp)
}

// guessResource names the resource well enough for messages.
func (s *Spec) guessResource() schema.GroupVersionResource {
	switch {
	case s.Resource.Resource != "":
		return s.Resource
	case s.Kind.Kind != "":
		plural, _ := meta.UnsafeGuessKindToResource(s.Kind)
		return plural
	default:
		return schema.GroupVersionResource{Resource: fmt.Sprintf("%T", s.Example)}
	}
}

func (s *Spec) describe() string { return s.guessResource().GroupResource().String() }

// Origin says where a table's objects come from.
type Origin struct {
	// Client is for the packed path.
	Client *wire.Client
	// Values is for sources that give Go values, and replaces Client.
	Values func(namespace string) wire.ListerWatcher
	// Unpacked says why there is no Client.
	Unpacked string
	// Untimed marks Values that ignore time-outs and send no bookmarks.
	Untimed bool

	// Discover has the server complete the Spec's Kind and Resource, and say
	// whether the resource is ClusterScoped. It is retried until it is served.
	Discover      bool
	ClusterScoped bool

	// Parts must not overlap, and none stands for the zero Part. If the only Part
	// has no namespace, it is repeated for each that the Engine's settings choose.
	Parts []Part
	// OnError, if set, is called with each failed request, other than a quick repeat.
	OnError func(context.Context, *health.Error)
}

// A Part is the share of a table that one list-and-watch loop feeds.
type Part struct {
	Namespace string // Empty for all.
	// Except lists the namespaces that Select leaves out of all.
	Except []string
	// Select sets the selectors of each request. See mirror.Config.
	Select func(*metav1.ListOptions)
	// Transform, if set, is given a private copy of each object, and its result is
	// what the table holds.
	Transform func(any) (any, error)
	// TransformName tells transforms apart in saved state. The default is the name
	// of the function.
	TransformName string
}

func (p *Part) covers(namespace string) bool {
	if p.Namespace != "" {
		return namespace == p.Namespace
	}
	return !slices.Contains(p.Except, namespace)
}

// guessIdentity is what is known of a resource without asking the server.
func guessIdentity(spec *Spec, origin *Origin) wire.Identity {
	return wire.Identity{Kind: spec.Kind, Resource: spec.guessResource(), ClusterScoped: origin.ClusterScoped}
}

func discover(ctx context.Context, spec *Spec, origin *Origin) (wire.Identity, error) {
	guess := guessIdentity(spec, origin)
	found, err := origin.Client.Discover(ctx, guess.Resource.GroupVersion(), spec.Kind.Kind, spec.Resource.Resource)
	if apierrors.IsForbidden(err) {
		// Discovery is open to all by default, but only list and watch are required.
		return guess, nil
	}
	return found, err
}

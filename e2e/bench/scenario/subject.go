// Package scenario is the part of the benchmark that runs in a subject's process.
// It puts a cache through a scenario, measures it, and checks its answers. No code
// here knows which cache it has, so all are treated alike.
//
// Keep its imports few: they are all compiled again for the fieldsv1string peer.
package scenario

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// A Subject makes a cache that runs until ctx ends, and returns the moment that
// it has synced. It must not poll for that.
type Subject func(ctx context.Context, setup Setup) (*Cache, error)

// Setup says what a subject is to mirror, and how.
type Setup struct {
	Config        *rest.Config
	Resources     []schema.GroupVersionResource
	ClusterScoped bool // Of the first resource.
	ListMode      job.ListMode
	StateDir      string // Only the native subject takes it.

	// Only the subjects with client-go's interfaces take the rest.

	OnAdd, OnUpdate func(metav1.Object) // Both or neither.
	IndexByNode     bool
	Resync          time.Duration
}

// A Cache reads as a program of the subject's kind would. All but Len read the
// first resource. What a subject lacks is nil.
type Cache struct {
	Len   func() (int, error)
	Get   func(types.NamespacedName) (metav1.Object, error)
	List  func(labels.Selector) (matches int, err error)
	Close func()
	// DropsManagedFields excuses their absence from what Get returns.
	DropsManagedFields bool
}

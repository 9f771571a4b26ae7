// Package reader turns entries into the Go objects that programs are given.
package reader

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/table"
)

// A Reader gives the objects of one collection's entries.
type Reader interface {
	// Shared returns an object that others may be given too. It must not be changed.
	Shared(context.Context, *table.Entry, decode.Use) (any, error)
	// Copy returns an object of the caller's own. It overwrites target, or makes a new
	// object if that is nil. It fails if the entry holds another type than target's.
	Copy(_ context.Context, _ *table.Entry, _ decode.Use, target runtime.Object) (any, error)
}

// ErrOnDemand is the error for reading the metadata of an on-demand watch as a whole object.
var ErrOnDemand = errors.New("objects of this kind are fetched on demand, so events and Refs have only their metadata")

// A fetched Reader is for the whole objects of a watch that holds their metadata. They are Go
// values, and it refuses the watch's own entries, which would be objects without their data.
type fetched struct{ inner Reader }

// isWatched reports whether an entry came from the watch, whose metadata may be a Go value too.
func isWatched(e *table.Entry) bool {
	if e.IsPacked() {
		return true
	}
	_, isMetadata := e.Value().(*metav1.PartialObjectMetadata)
	return isMetadata
}

func (r fetched) Shared(ctx context.Context, e *table.Entry, use decode.Use) (any, error) {
	if isWatched(e) {
		return nil, ErrOnDemand
	}
	return r.inner.Shared(ctx, e, use)
}

func (r fetched) Copy(ctx context.Context, e *table.Entry, use decode.Use, target runtime.Object) (any, error) {
	if isWatched(e) {
		return nil, ErrOnDemand
	}
	return r.inner.Copy(ctx, e, use, target)
}

// A metadata Reader gives only the metadata of full objects. Its codec is that of
// PartialObjectMetadata.
type metadata struct{ codec *decode.Codec }

func (r metadata) Shared(ctx context.Context, e *table.Entry, use decode.Use) (any, error) {
	return r.Copy(ctx, e, use, nil)
}

func (r metadata) Copy(_ context.Context, e *table.Entry, _ decode.Use, target runtime.Object) (any, error) {
	if target == nil {
		target = r.codec.New()
	}
	partial, ok := target.(*metav1.PartialObjectMetadata)
	if !ok {
		return nil, fmt.Errorf("cache had type %s, but %T was asked for", reflect.TypeOf(partial), target)
	}
	*partial = metav1.PartialObjectMetadata{}
	if !e.IsPacked() {
		partial.ObjectMeta = *r.codec.Metadata(e)
		partial.SetGroupVersionKind(r.codec.GVK())
		return partial, nil
	}
	if err := r.codec.DecodeView(partial, e.Blob()); err != nil {
		return nil, &health.Error{Cause: health.Unreadable, Resource: r.codec.GVK().Kind, Namespace: e.Namespace(), Name: e.Name(), Err: err}
	}
	return partial, nil
}

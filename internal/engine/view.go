package engine

import (
	"fmt"
	"iter"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
	"github.com/kubestow/kubestow/internal/wire"
)

// A View turns a table's entries into Go objects: of the table's own type, or just
// their metadata.
type View struct {
	*Table
	metadata *decode.Codec // Set for a metadata view of whole objects.
}

// Read returns an entry's shared object, for a caller who asked for it. Objects
// that are read often stay decoded.
func (v View) Read(e *table.Entry) any {
	if v.detector != nil {
		return v.readWatched(e, v.objects.Read, CallSite())
	}
	if v.metadata != nil {
		return v.decodeMetadata(e)
	}
	return v.objects.Read(e)
}

// ReadHot is a shortcut for a Get and a Read, for callers who will take a newer
// state than this one. It answers only for an object in constant use.
func (v View) ReadHot(state *State, namespace, name string) (any, bool) {
	if v.metadata != nil || v.detector != nil || state.Rows.UnreadableCount() > 0 || state.coverage.check(namespace) != nil {
		return nil, false
	}
	return v.objects.ReadHot(namespace, name)
}

// ReadAll yields the result of Read for each entry.
func (v View) ReadAll(entries iter.Seq[*table.Entry]) iter.Seq[any] {
	return func(yield func(any) bool) {
		if v.detector != nil {
			site := CallSite()
			entries(func(e *table.Entry) bool { return yield(v.readWatched(e, v.objects.Read, site)) })
			return
		}
		if v.metadata != nil {
			entries(func(e *table.Entry) bool { return yield(v.Read(e)) })
			return
		}
		pass := v.objects.Pass()
		defer pass.End()
		entries(func(e *table.Entry) bool { return yield(pass.Read(e)) })
	}
}

// Peek is Read for an object that came with a change. It keeps nothing decoded
// for long.
func (v View) Peek(e *table.Entry) any {
	if v.detector != nil {
		return v.readWatched(e, v.objects.Peek, CallSite())
	}
	if v.metadata != nil {
		return v.decodeMetadata(e)
	}
	return v.objects.Peek(e)
}

// ReadCopy is Read for a caller who may change the object. It overwrites target,
// and fails if the entry holds another type, as after some transforms.
func (v View) ReadCopy(e *table.Entry, target runtime.Object) error {
	codec, held := v.codec, v.codec.Type()
	if v.metadata != nil {
		codec, held = v.metadata, v.metadata.Type()
	} else if !e.IsPacked() {
		held = reflect.TypeOf(e.Decoded.Load().Value)
	}
	if held != reflect.TypeOf(target) {
		return fmt.Errorf("cache had type %s, but %T was asked for", held, target)
	}
	reflect.ValueOf(target).Elem().SetZero()
	if v.metadata != nil {
		codec.Decode(target, e.Blob())
	} else {
		v.objects.ReadCopy(e, target)
	}
	return nil
}

// ReadNew is ReadCopy into a new object, of whatever type the entry holds.
func (v View) ReadNew(e *table.Entry) any {
	if v.metadata != nil || !e.IsPacked() {
		return v.PeekCopy(e)
	}
	return v.objects.ReadCopy(e, nil)
}

// PeekCopy is Peek for a caller who may change the object.
func (v View) PeekCopy(e *table.Entry) any {
	if v.metadata != nil {
		return v.decodeMetadata(e)
	}
	// A copy would pass on what the detector looks for.
	if e.IsPacked() && (e.Decoded.Load() == nil || v.codec.IsQuick() || v.detector != nil) {
		object := v.codec.New()
		v.objects.DecodeInto(e, object)
		return object
	}
	shared := v.objects.Peek(e)
	if object, ok := shared.(runtime.Object); ok {
		return object.DeepCopyObject()
	}
	return shared
}

func (v View) decodeMetadata(e *table.Entry) runtime.Object {
	object := v.metadata.New()
	v.metadata.Decode(object, e.Blob())
	return object
}

// Metadata returns a copy of an entry's metadata, and decodes nothing else.
func (t *Table) Metadata(e *table.Entry) *metav1.ObjectMeta {
	if !e.IsPacked() {
		if accessor, err := meta.Accessor(e.Decoded.Load().Value); err == nil {
			return meta.AsPartialObjectMetadata(accessor).ObjectMeta.DeepCopy()
		}
		return &metav1.ObjectMeta{Namespace: e.Namespace(), Name: e.Name()}
	}
	var metadata *metav1.ObjectMeta
	// Only an unstructured object can have metadata that does not decode, and then
	// the fields that do are the best answer.
	t.codec.Inspect(e.Blob(), func(raw []byte) { metadata, _ = wire.DecodeMetadata(raw) })
	return metadata
}

// UID returns an entry's UID without a decode.
func (t *Table) UID(e *table.Entry) (uid string) {
	if held := e.Decoded.Load(); held != nil && !e.IsPacked() {
		if accessor, err := meta.Accessor(held.Value); err == nil {
			return string(accessor.GetUID())
		}
		return ""
	}
	t.codec.Inspect(e.Blob(), func(raw []byte) { uid = string(scan.UID(raw)) })
	return uid
}

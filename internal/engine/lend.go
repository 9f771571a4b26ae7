package engine

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/internal/mutation"
	"github.com/kubestow/kubestow/internal/table"
)

// Lend is Peek for a handler or an index function, which borrower names. Pass the
// object to Return when that has returned.
//
// While the mutation detector is on, each borrower gets an object of its own,
// which is how the detector can tell who changed it.
func (v View) Lend(e *table.Entry, borrower string) any {
	if v.detector == nil {
		return v.Peek(e)
	}
	object, ok := watchable(v.PeekCopy(e))
	if !ok {
		return v.objects.Peek(e)
	}
	v.detector.Lend(v.loan(e, object), borrower)
	return object
}

// Return ends a Lend, and has the mutation detector check the object at once.
func (v View) Return(lent any) {
	if v.detector == nil {
		return
	}
	if object, ok := watchable(lent); ok {
		v.detector.Check(object)
	}
}

// NewIndex returns an index that calls values with each object.
func (v View) NewIndex(name string, values func(object any) []string) *table.Index {
	borrower := "the index function " + name
	return &table.Index{Values: func(e *table.Entry) []string {
		object := v.Lend(e, borrower)
		defer v.Return(object)
		return values(object)
	}}
}

func (v View) readWatched(e *table.Entry, read func(*table.Entry) any, site string) any {
	var value any
	if v.metadata != nil {
		value = v.decodeMetadata(e)
	} else {
		value = read(e)
	}
	if object, ok := watchable(value); ok {
		v.detector.Read(object, site, func() mutation.Loan { return v.loan(e, object) })
	}
	return value
}

// watchable leaves out what a store may hold besides API objects.
func watchable(value any) (runtime.Object, bool) {
	object, ok := value.(runtime.Object)
	return object, ok && reflect.TypeOf(value).Kind() == reflect.Pointer && !isNil(value)
}

func (v View) loan(e *table.Entry, object runtime.Object) mutation.Loan {
	loan := mutation.Loan{Resource: v.Current().Resource(), Key: e.Key(), Object: object}
	if !e.IsPacked() {
		original := object.DeepCopyObject()
		loan.Original = func() runtime.Object { return original }
		return loan
	}
	codec, blob := v.codec, e.Blob()
	if v.metadata != nil {
		codec = v.metadata
	}
	loan.Original = func() runtime.Object {
		original := codec.New()
		codec.Decode(original, blob)
		return original
	}
	return loan
}
